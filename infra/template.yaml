AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Nightshift, serverless ELT for Amazon Redshift

# `nightshift deploy` fills these in from nightshift.yaml, and zips the functions into ../functions.
Parameters:
  Project: {Type: String}
  Environment: {Type: String}
  Schedule: {Type: String, Default: "", Description: An EventBridge Scheduler expression; empty for none}
  ScheduleStart: {Type: String, Default: "", Description: When a rate counts from; empty for a cron expression}
  Schedules: {Type: String, Default: DISABLED, AllowedValues: [ENABLED, DISABLED], Description: Off until a run could succeed}
  Timezone: {Type: String, Default: UTC}
  Workgroup: {Type: String, Default: "", Description: A Redshift Serverless workgroup; empty with Cluster}
  Cluster: {Type: String, Default: "", Description: A provisioned cluster; empty with Workgroup}
  Database: {Type: String}
  WarehouseSecretArn: {Type: String, Description: The one database user that runs every statement}
  SourceSecretArns: {Type: CommaDelimitedList, Description: The sources' secrets and the hash key}
  HashKeyArn: {Type: String}
  DatabaseUserArns: {Type: CommaDelimitedList, Default: "", Description: The sources' users who log in through IAM}
  SourceFileArns: {Type: CommaDelimitedList, Default: "", Description: The buckets and keys of files outside this stack}
  Subnets: {Type: CommaDelimitedList, Description: For the extract function alone; empty for no VPC}
  SecurityGroups: {Type: CommaDelimitedList}
  AlertEmail: {Type: String, Default: ""}
  SlackSecretArn: {Type: String, Default: "", Description: Holds a Slack webhook's URL}
  WebhookSecretArn: {Type: String, Default: "", Description: Holds the URL that hears of the end of every run}
  Deadline: {Type: String, Default: "", Description: A schedule at which a run has to have succeeded; empty for none}
  KmsKeyArn: {Type: String, Default: "", Description: Empty for AWS's own keys}
  LogRetentionDays: {Type: Number, Default: 90}
  Lake: {Type: String, Default: "true", AllowedValues: ["false", "true"], Description: Whether to catalogue the lake}
  CrawlMode: {Type: String, Default: events, AllowedValues: [events, new_folders, everything]}
  SchemaPolicy: {Type: String, Default: update, AllowedValues: [update, add_columns, ignore]}
  LakeDatabase: {Type: String, Default: nightshift_local, Description: The Glue database that catalogues the lake}
  # The local emulator has no Glue classifiers, and its SNS filters cannot look into a list of records.
  Emulated: {Type: String, Default: "false", AllowedValues: ["false", "true"]}
  Architecture: {Type: String, Default: x86_64, AllowedValues: [x86_64, arm64]}

Conditions:
  HasSchedule: !Not [!Equals [!Ref Schedule, ""]]
  HasScheduleStart: !Not [!Equals [!Ref ScheduleStart, ""]]
  HasDatabaseUsers: !Not [!Equals [!Join ["", !Ref DatabaseUserArns], ""]]
  HasLake: !Equals [!Ref Lake, "true"]
  HasCluster: !Not [!Equals [!Ref Cluster, ""]]
  HasVpc: !Not [!Equals [!Join ["", !Ref Subnets], ""]]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasSlack: !Not [!Equals [!Ref SlackSecretArn, ""]]
  HasWebhook: !Not [!Equals [!Ref WebhookSecretArn, ""]]
  HasDeadline: !Not [!Equals [!Ref Deadline, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasOtherFiles: !Not [!Equals [!Join ["", !Ref SourceFileArns], ""]]
  CrawlsEvents: !Equals [!Ref CrawlMode, events]
  CrawlsNewFolders: !Equals [!Ref CrawlMode, new_folders]
  IgnoresSchemas: !Equals [!Ref SchemaPolicy, ignore]
  OnlyAddsColumns: !Equals [!Ref SchemaPolicy, add_columns]
  IsOnAws: !Equals [!Ref Emulated, "false"]
  HasClassifier: !And [!Condition IsOnAws, !Condition HasLake]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # Most functions use under 20 MB, and are billed for waiting on Redshift.
    MemorySize: 128
    Timeout: 300
    LoggingConfig: {LogFormat: JSON, LogGroup: !Ref Logs}
    Environment:
      Variables:
        NIGHTSHIFT_STACK: !Ref AWS::StackName
        NIGHTSHIFT_ENVIRONMENT: !Ref Environment
        NIGHTSHIFT_BUCKET: !Ref Bucket
        NIGHTSHIFT_STATE_TABLE: !Ref StateTable
        NIGHTSHIFT_WORKGROUP: !Ref Workgroup
        NIGHTSHIFT_CLUSTER: !Ref Cluster
        NIGHTSHIFT_DATABASE: !Ref Database
        NIGHTSHIFT_WAREHOUSE_SECRET: !Ref WarehouseSecretArn
        NIGHTSHIFT_COPY_ROLE: !GetAtt CopyRole.Arn
        NIGHTSHIFT_KMS_KEY: !Ref KmsKeyArn

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    # S3 tries the topic when the notification is set.
    DependsOn: ObjectTopicPolicy
    Properties:
      NotificationConfiguration:
        TopicConfigurations:
          - {Event: "s3:ObjectCreated:*", Topic: !Ref ObjectTopic, Filter: {S3Key: {Rules: [{Name: prefix, Value: landing/}]}}}
          - {Event: "s3:ObjectCreated:*", Topic: !Ref ObjectTopic, Filter: {S3Key: {Rules: [{Name: prefix, Value: lake/}]}}}
          - {Event: "s3:ObjectRemoved:*", Topic: !Ref ObjectTopic, Filter: {S3Key: {Rules: [{Name: prefix, Value: lake/}]}}}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - {ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}, BucketKeyEnabled: true}
            - {ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          # Later than a run's 7 days and the 14 in which it can be redriven.
          - {Id: work, Status: Enabled, Prefix: work/, ExpirationInDays: 30}
          - {Id: removed, Status: Enabled, Prefix: removed/, ExpirationInDays: 30}
          - {Id: uploads, Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 7}}

  StateTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      # Only the history of runs has this attribute.
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AlertTopic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref AlertTopic, Protocol: email, Endpoint: !Ref AlertEmail}

  # Every new object under landing/ and lake/. Subscribe more to it.
  ObjectTopic:
    Type: AWS::SNS::Topic

  ObjectTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref ObjectTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Any of the account's buckets, so that one with a source's files can tell of them here too.
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref ObjectTopic
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}

  CrawlQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt CrawlDeadLetters.Arn, maxReceiveCount: 5}

  CrawlDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {SqsManagedSseEnabled: true, MessageRetentionPeriod: 1209600}

  ArrivalQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 400
      RedrivePolicy: {deadLetterTargetArn: !GetAtt ArrivalDeadLetters.Arn, maxReceiveCount: 20}

  ArrivalDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {SqsManagedSseEnabled: true, MessageRetentionPeriod: 1209600}

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref CrawlQueue, !Ref ArrivalQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: "*"
            Condition: {ArnEquals: {aws:SourceArn: !Ref ObjectTopic}}

  # Glue is known to read SNS's envelope, so delivery is not raw.
  CrawlSubscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref ObjectTopic
      Protocol: sqs
      Endpoint: !GetAtt CrawlQueue.Arn
      FilterPolicyScope: MessageBody
      FilterPolicy: !If [IsOnAws, {Records: {s3: {object: {key: [{prefix: lake/}]}}}}, !Ref AWS::NoValue]

  ArrivalSubscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref ObjectTopic
      Protocol: sqs
      Endpoint: !GetAtt ArrivalQueue.Arn
      FilterPolicyScope: MessageBody
      FilterPolicy: !If [IsOnAws, {Records: {s3: {object: {key: [{anything-but: {prefix: lake/}}]}}}}, !Ref AWS::NoValue]

  Catalog:
    Type: AWS::Glue::Database
    Condition: HasLake
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseInput: {Name: !Ref LakeDatabase}

  # The built-in classifier misses a header over columns of text, and ignores quotes.
  CsvClassifier:
    Type: AWS::Glue::Classifier
    Condition: HasClassifier
    Properties:
      CsvClassifier:
        Name: !Sub "${AWS::StackName}-csv"
        Delimiter: ","
        QuoteSymbol: '"'
        ContainsHeader: PRESENT
        AllowSingleColumn: true
        DisableValueTrimming: true
        CustomDatatypeConfigured: true
        ContainsCustomDatatype: [STRING]

  CrawlerRole:
    Type: AWS::IAM::Role
    Condition: HasLake
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: glue.amazonaws.com}}
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSGlueServiceRole"]
      Policies:
        - PolicyName: read-lake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/lake/*"}
              - !If [HasKey, {Effect: Allow, Action: kms:Decrypt, Resource: !Ref KmsKeyArn}, !Ref AWS::NoValue]
              - Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                  - sqs:ListDeadLetterSourceQueues
                  - sqs:ListQueueTags
                  - sqs:PurgeQueue
                  - sqs:ReceiveMessage
                  - sqs:SetQueueAttributes
                Resource: [!GetAtt CrawlQueue.Arn, !GetAtt CrawlDeadLetters.Arn]

  Crawler:
    Type: AWS::Glue::Crawler
    Condition: HasLake
    Properties:
      # Glue refuses some changes of mode, so another mode makes another crawler.
      Name: !Sub "${AWS::StackName}-lake-${CrawlMode}"
      Role: !GetAtt CrawlerRole.Arn
      DatabaseName: !Ref Catalog
      Classifiers: !If [HasClassifier, [!Ref CsvClassifier], []]
      Targets:
        S3Targets:
          - Path: !Sub "s3://${Bucket}/lake/"
            EventQueueArn: !If [CrawlsEvents, !GetAtt CrawlQueue.Arn, !Ref AWS::NoValue]
            DlqEventQueueArn: !If [CrawlsEvents, !GetAtt CrawlDeadLetters.Arn, !Ref AWS::NoValue]
      RecrawlPolicy:
        RecrawlBehavior: !If [CrawlsEvents, CRAWL_EVENT_MODE, !If [CrawlsNewFolders, CRAWL_NEW_FOLDERS_ONLY, CRAWL_EVERYTHING]]
      SchemaChangePolicy: {UpdateBehavior: !If [IgnoresSchemas, LOG, UPDATE_IN_DATABASE], DeleteBehavior: LOG}
      # Level 3 makes a table of each folder directly under lake/.
      Configuration: !If
        - OnlyAddsColumns
        - '{"Version": 1.0, "Grouping": {"TableLevelConfiguration": 3}, "CrawlerOutput": {"Tables": {"AddOrUpdateBehavior": "MergeNewColumns"}}}'
        - '{"Version": 1.0, "Grouping": {"TableLevelConfiguration": 3}}'

  # Redshift runs COPY, UNLOAD and Spectrum as this role. Associate it with the namespace or the cluster.
  CopyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: [redshift.amazonaws.com, redshift-serverless.amazonaws.com]}
      Policies:
        - PolicyName: move-data
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${Bucket.Arn}/work/batches/*", !Sub "${Bucket.Arn}/work/restores/*", !Sub "${Bucket.Arn}/lake/*"]
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload], Resource: !Sub "${Bucket.Arn}/outbox/*"}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload], Resource: !Sub "${Bucket.Arn}/removed/*/rows/*"}
              - {Effect: Allow, Action: [s3:ListBucket, s3:GetBucketLocation, s3:GetEncryptionConfiguration], Resource: !GetAtt Bucket.Arn}
              - !If [HasKey, {Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: !Ref KmsKeyArn}, !Ref AWS::NoValue]
              - Effect: Allow
                Action: [glue:GetDatabase, glue:GetDatabases, glue:GetTable, glue:GetTables, glue:GetPartition, glue:GetPartitions, glue:BatchGetPartition]
                Resource:
                  - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog"
                  - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${LakeDatabase}"
                  - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${LakeDatabase}/*"

  StepPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What every step needs, to read its plan and keep its records
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/work/plans/*"}
          # Without this, S3 answers 403 for a missing object instead of 404.
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
          - {Effect: Allow, Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query], Resource: !GetAtt StateTable.Arn}
          - !If [HasKey, {Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  WarehousePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Runs SQL through the Redshift Data API
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [redshift-data:ExecuteStatement, redshift-data:BatchExecuteStatement]
            # A workgroup's ARN holds its id, not its name. The secret limits what can be reached.
            Resource: !If
              - HasCluster
              - !Sub "arn:${AWS::Partition}:redshift:${AWS::Region}:${AWS::AccountId}:cluster:${Cluster}"
              - !Sub "arn:${AWS::Partition}:redshift-serverless:${AWS::Region}:${AWS::AccountId}:workgroup/*"
          # These take no resource. A role sees only the statements that it submitted.
          - {Effect: Allow, Action: [redshift-data:DescribeStatement, redshift-data:GetStatementResult], Resource: "*"}
          - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref WarehouseSecretArn}

  OutboxPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Moves what UNLOAD wrote into the lake
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [s3:GetObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/outbox/*"}
          - {Effect: Allow, Action: s3:PutObject, Resource: [!Sub "${Bucket.Arn}/lake/*", !Sub "${Bucket.Arn}/catalog/uncrawled/*"]}

  PlanFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Plans a pass and takes tables' locks
      CodeUri: ../functions/plan.zip
      # For the CPU to read a project at the limits, which takes under 40 MB.
      MemorySize: 512
      Policies:
        - !Ref StepPolicy
        - Statement:
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/projects/*"}
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/work/plans/*"}
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/work/batches/_moments/*"}
            - Effect: Allow
              Action: states:DescribeExecution
              Resource:
                - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
                - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-table:*"

  ExtractFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Reads sources into S3; the only function that reaches production
      CodeUri: ../functions/extract.zip
      # For the CPU, which Lambda gives in step with memory: this buys one whole core.
      MemorySize: 1769
      Timeout: 900
      Environment:
        Variables:
          # Makes glibc give large buffers back, which keeps memory flat when rows are large.
          MALLOC_MMAP_THRESHOLD_: "262144"
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref Subnets, SecurityGroupIds: !Ref SecurityGroups}
        - !Ref AWS::NoValue
      Policies:
        - !Ref StepPolicy
        - Statement:
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/work/batches/*"}
            - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/work/batches/*/changes/*"}
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/work/examinations/*"}
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/rejects/*"}
            - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref SourceSecretArns}
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/landing/*"}
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/files/*"}
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/surveys/*"}
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/checksums/*"}
            - !If [HasDatabaseUsers, {Effect: Allow, Action: rds-db:connect, Resource: !Ref DatabaseUserArns}, !Ref AWS::NoValue]
            - !If
              - HasOtherFiles
              - {Effect: Allow, Action: [s3:GetObject, s3:ListBucket], Resource: !Ref SourceFileArns}
              - !Ref AWS::NoValue
            # Whatever key those files have, but only for S3's reading of them.
            - !If
              - HasOtherFiles
              - Effect: Allow
                Action: kms:Decrypt
                Resource: "*"
                Condition:
                  StringLike: {kms:ViaService: s3.*.amazonaws.com*, "kms:EncryptionContext:aws:s3:arn": !Ref SourceFileArns}
              - !Ref AWS::NoValue

  CopyFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Copies a batch into staging
      CodeUri: ../functions/copy.zip
      # The manifest of a billion rows lists 100,000 chunks.
      MemorySize: 512
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - Statement:
            - {Effect: Allow, Action: s3:GetObject, Resource: [!Sub "${Bucket.Arn}/work/batches/*", !Sub "${Bucket.Arn}/archives/*"]}
            - Effect: Allow
              Action: s3:PutObject
              Resource:
                - !Sub "${Bucket.Arn}/work/batches/*.manifest"
                - !Sub "${Bucket.Arn}/work/batches/*/progress.json"
                - !Sub "${Bucket.Arn}/work/batches/*/staged/*"
                - !Sub "${Bucket.Arn}/work/batches/*/sanitised/*"
            # To note the checksums of the files that a batch has read.
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/files/*"}
            # To hash stored rows whose column has a new policy.
            - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref HashKeyArn}

  UpsertFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Commits a batch and moves the watermark
      CodeUri: ../functions/upsert.zip
      # The checksums of a table's tenants may have 300,000 ranges.
      MemorySize: 256
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - !Ref OutboxPolicy
        - Statement:
            - {Effect: Allow, Action: s3:GetObject, Resource: [!Sub "${Bucket.Arn}/work/batches/*", !Sub "${Bucket.Arn}/surveys/*"]}
            - Effect: Allow
              Action: s3:PutObject
              Resource: [!Sub "${Bucket.Arn}/work/batches/*/findings.json", !Sub "${Bucket.Arn}/work/batches/*/progress.json"]
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/checksums/*"}
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/removed/*/index/*"}
            - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/lake/*_batches/snapshot_id=*"}

  DeepCopyFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Archives expired rows, rebuilds tables in order, and restores rows
      CodeUri: ../functions/deep-copy.zip
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - !Ref OutboxPolicy
        - Statement:
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/archives/*"}
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/removed/*/index/*"}
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/work/restores/*"}
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/work/matches/*"}
            - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref HashKeyArn}

  DeriveFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Builds models and marts
      CodeUri: ../functions/derive.zip
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - Statement:
            - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/work/batches/_lookups/*"}

  ExportFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Exports marts to S3
      CodeUri: ../functions/export.zip
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - !Ref OutboxPolicy
        - Statement:
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/exports/*"}
            - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/lake/*_export/*"}

  CrawlFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Runs the crawler when the lake has changed
      CodeUri: ../functions/crawl.zip
      Environment:
        Variables:
          NIGHTSHIFT_CRAWLER: !If [HasLake, !Ref Crawler, ""]
          NIGHTSHIFT_LAKE_DATABASE: !Ref LakeDatabase
          NIGHTSHIFT_CRAWL_QUEUE: !Ref CrawlQueue
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - Statement:
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/catalog/*"}
            - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/catalog/uncrawled/*"}
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/lake/*/_recrawl"}
            - {Effect: Allow, Action: [sqs:GetQueueAttributes, sqs:PurgeQueue], Resource: !GetAtt CrawlQueue.Arn}
            - Effect: Allow
              Action: [glue:GetCrawler, glue:StartCrawler, glue:ListCrawls]
              Resource:
                - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:crawler/${AWS::StackName}-lake-${CrawlMode}"
                # The emulator takes a crawler's name for a table's.
                - !If [IsOnAws, !Ref AWS::NoValue, !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-lake-${CrawlMode}"]
            - Effect: Allow
              Action: [glue:GetTables, glue:UpdateTable, glue:GetPartitions, glue:UpdatePartition, glue:BatchUpdatePartition]
              Resource:
                - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog"
                - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${LakeDatabase}"
                - !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${LakeDatabase}/*"

  EraseFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Erases subjects, purges columns, and renames and drops tables, with all their files
      CodeUri: ../functions/erase.zip
      # It rewrites files of 256 MB, on one whole core.
      MemorySize: 1769
      Timeout: 900
      Policies:
        - !Ref StepPolicy
        - !Ref WarehousePolicy
        - Statement:
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
              Resource:
                - !Sub "${Bucket.Arn}/archives/*"
                - !Sub "${Bucket.Arn}/checksums/*"
                - !Sub "${Bucket.Arn}/files/*"
                - !Sub "${Bucket.Arn}/lake/*_archive/*"
                - !Sub "${Bucket.Arn}/lake/*_batches/*"
                - !Sub "${Bucket.Arn}/outbox/*"
                - !Sub "${Bucket.Arn}/rejects/*"
                - !Sub "${Bucket.Arn}/removed/*"
                - !Sub "${Bucket.Arn}/work/matches/*"
            - {Effect: Allow, Action: s3:DeleteObject, Resource: [!Sub "${Bucket.Arn}/work/batches/*", !Sub "${Bucket.Arn}/work/restores/*", !Sub "${Bucket.Arn}/surveys/*"]}
            - {Effect: Allow, Action: s3:PutObject, Resource: [!Sub "${Bucket.Arn}/erased/*", !Sub "${Bucket.Arn}/catalog/uncrawled/*"]}
            - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref HashKeyArn}
            - Effect: Allow
              Action: states:DescribeExecution
              Resource:
                - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
                - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-table:*"

  ArriveFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Starts a run for files that have arrived
      CodeUri: ../functions/arrive.zip
      # A table's list of loaded files may have 200,000 entries.
      MemorySize: 512
      Timeout: 60
      Environment:
        Variables:
          NIGHTSHIFT_RUN_MACHINE: !Ref RunMachine
      Policies:
        - !Ref StepPolicy
        - Statement:
            - {Effect: Allow, Action: s3:GetObject, Resource: [!Sub "${Bucket.Arn}/projects/_watches/*", !Sub "${Bucket.Arn}/files/*"]}
            - {Effect: Allow, Action: states:StartExecution, Resource: !Ref RunMachine}
            - Effect: Allow
              Action: states:DescribeExecution
              Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
      Events:
        Files:
          Type: SQS
          Properties:
            Queue: !GetAtt ArrivalQueue.Arn
            # Gathers a burst into one run.
            BatchSize: 1000
            MaximumBatchingWindowInSeconds: 20
            ScalingConfig: {MaximumConcurrency: 2}

  FinishFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Records failures, ends runs and sends alerts
      CodeUri: ../functions/finish.zip
      Environment:
        Variables:
          NIGHTSHIFT_ALERT_TOPIC: !Ref AlertTopic
          NIGHTSHIFT_SLACK_SECRET: !Ref SlackSecretArn
          NIGHTSHIFT_WEBHOOK_SECRET: !Ref WebhookSecretArn
      Policies:
        - !Ref StepPolicy
        - Statement:
            - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/projects/default.json"}
            - {Effect: Allow, Action: sns:Publish, Resource: !Ref AlertTopic}
            - Effect: Allow
              Action: states:DescribeExecution
              Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*"
            - !If
              - HasSlack
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref SlackSecretArn}
              - !Ref AWS::NoValue
            - !If
              - HasWebhook
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref WebhookSecretArn}
              - !Ref AWS::NoValue
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"
      Events:
        RunEnded:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [FAILED, ABORTED, TIMED_OUT]
                stateMachineArn:
                  - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run"
            InputTransformer:
              InputPathsMap: {detail: $.detail}
              InputTemplate: '{"ended": <detail>}'

  # The machines have fixed names so that the functions' roles can name them without a cycle.
  TableMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-table"
      DefinitionUri: ../statemachine/table.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        PlanFunction: !GetAtt PlanFunction.Arn
        ExtractFunction: !GetAtt ExtractFunction.Arn
        CopyFunction: !GetAtt CopyFunction.Arn
        UpsertFunction: !GetAtt UpsertFunction.Arn
        DeepCopyFunction: !GetAtt DeepCopyFunction.Arn
        DeriveFunction: !GetAtt DeriveFunction.Arn
        ExportFunction: !GetAtt ExportFunction.Arn
        CrawlFunction: !GetAtt CrawlFunction.Arn
        EraseFunction: !GetAtt EraseFunction.Arn
        FinishFunction: !GetAtt FinishFunction.Arn
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource:
                - !GetAtt PlanFunction.Arn
                - !GetAtt ExtractFunction.Arn
                - !GetAtt CopyFunction.Arn
                - !GetAtt UpsertFunction.Arn
                - !GetAtt DeepCopyFunction.Arn
                - !GetAtt DeriveFunction.Arn
                - !GetAtt ExportFunction.Arn
                - !GetAtt CrawlFunction.Arn
                - !GetAtt EraseFunction.Arn
                - !GetAtt FinishFunction.Arn

  ExamineMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-examine"
      DefinitionUri: ../statemachine/examine.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        ExtractFunction: !GetAtt ExtractFunction.Arn
      Policies:
        - Statement:
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt ExtractFunction.Arn}

  AwaitChildPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets a state machine wait for, and stop, the executions that it starts
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [states:DescribeExecution, states:StopExecution]
            Resource:
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-stage:*"
              - !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-table:*"
          - Effect: Allow
            Action: [events:PutTargets, events:PutRule, events:DescribeRule]
            Resource: !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule"

  StageMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-stage"
      DefinitionUri: ../statemachine/stage.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        TableMachine: !Ref TableMachine
      Policies:
        - !Ref AwaitChildPolicy
        - Statement:
            - {Effect: Allow, Action: states:StartExecution, Resource: !Ref TableMachine}

  RunMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub "${AWS::StackName}-run"
      DefinitionUri: ../statemachine/run.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        PlanFunction: !GetAtt PlanFunction.Arn
        ExtractFunction: !GetAtt ExtractFunction.Arn
        FinishFunction: !GetAtt FinishFunction.Arn
        StageMachine: !Ref StageMachine
      Policies:
        - !Ref AwaitChildPolicy
        - Statement:
            - {Effect: Allow, Action: states:StartExecution, Resource: !Ref StageMachine}
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt PlanFunction.Arn, !GetAtt ExtractFunction.Arn, !GetAtt FinishFunction.Arn]

  ScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: scheduler.amazonaws.com}
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: start-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref RunMachine}
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt FinishFunction.Arn}

  DeadlineSchedule:
    Type: AWS::Scheduler::Schedule
    Condition: HasDeadline
    Properties:
      State: !Ref Schedules
      ScheduleExpression: !Ref Deadline
      ScheduleExpressionTimezone: !Ref Timezone
      FlexibleTimeWindow: {Mode: "OFF"}
      Target: {Arn: !GetAtt FinishFunction.Arn, RoleArn: !GetAtt ScheduleRole.Arn, Input: !Sub '{"deadline": "${Project}"}'}

  # The function has sent the alert. This is for a pager or a dashboard.
  DeadlineAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasDeadline
    Properties:
      AlarmDescription: The night's run had not succeeded by its deadline
      Namespace: Nightshift
      MetricName: NightMissed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore

  NightlySchedule:
    Type: AWS::Scheduler::Schedule
    Condition: HasSchedule
    Properties:
      State: !Ref Schedules
      StartDate: !If [HasScheduleStart, !Ref ScheduleStart, !Ref AWS::NoValue]
      ScheduleExpression: !Ref Schedule
      ScheduleExpressionTimezone: !Ref Timezone
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Ref RunMachine
        RoleArn: !GetAtt ScheduleRole.Arn
        # The scheduled time names the run, so a second delivery finds the first.
        Input: !Sub '{"project": "${Project}", "scheduled": true, "at": "<aws.scheduler.scheduled-time>"}'

  # `nightshift deploy` puts the tables' own schedules here.

Outputs:
  Bucket: {Value: !Ref Bucket}
  StateTable: {Value: !Ref StateTable}
  StateMachine: {Value: !Ref RunMachine}
  AlertTopic: {Value: !Ref AlertTopic}
  CopyRole: {Value: !GetAtt CopyRole.Arn}
  WarehouseSecret: {Value: !Ref WarehouseSecretArn}
  ObjectTopic: {Value: !Ref ObjectTopic}
  CrawlQueue: {Value: !Ref CrawlQueue}
  ArrivalQueue: {Value: !Ref ArrivalQueue}
  ExamineMachine: {Value: !Ref ExamineMachine}
  Schedules: {Value: !Ref Schedules}
  Lake: {Value: !Ref Lake}
