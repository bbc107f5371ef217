INSERT INTO redshift.sys_load_error_detail (query_id, file_name, line_number, column_name, error_message)
VALUES ($1, $2, $3, $4, $5)
