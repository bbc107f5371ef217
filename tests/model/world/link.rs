//! The least HTTP that reaches the stand-in. In a debug build, a full client costs more than the SQL.

use std::sync::Mutex;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Link {
    pub port: u16,
    idle: Mutex<Vec<BufReader<TcpStream>>>,
}

impl Link {
    pub fn new(port: u16) -> Self {
        Self { port, idle: Mutex::default() }
    }

    /// The status and the body of the Data API's reply.
    pub async fn post(&self, operation: &str, body: &str) -> (u16, Vec<u8>) {
        let idle = self.idle.lock().unwrap().pop();
        let mut stream = match idle {
            Some(stream) => stream,
            None => BufReader::new(TcpStream::connect(("127.0.0.1", self.port)).await.unwrap()),
        };
        let head =
            format!("host: localhost\r\nx-amz-target: RedshiftData.{operation}\r\ncontent-length: {}", body.len());
        stream.write_all(format!("POST / HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).await.unwrap() > 0, "the stand-in hung up");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut reply = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut reply).await.unwrap();
        self.idle.lock().unwrap().push(stream);
        (head.split(' ').nth(1).unwrap().parse().unwrap(), reply)
    }
}
