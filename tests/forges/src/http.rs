//! Plain HTTP messages, and a client for loopback that follows no redirect.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::DEADLINE;

/// Headers, by their names in lower case.
pub type Headers = BTreeMap<String, String>;

/// The headers that describe one connection, and so are never passed on.
const OF_THE_CONNECTION: [&str; 3] = ["connection", "content-length", "transfer-encoding"];

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query, as they are sent.
    pub target: String,
    pub headers: Headers,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: String,
}

impl Request {
    /// A request for an `http://` URL. A `body` of null is not sent.
    pub fn new(method: &str, url: &str, body: &Value) -> Self {
        let rest = url.strip_prefix("http://").unwrap();
        let (host, target) = rest.split_at(rest.find('/').unwrap());
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Self { method: method.into(), target: target.into(), headers: Headers::new(), body }
            .with("host", host)
            .with("user-agent", "gateraft-tests")
            .with("content-type", "application/json")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value)
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn query(&self) -> &str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    /// The decoded value of one of the query's parameters.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = self.query().split('&').filter_map(|pair| pair.split_once('='));
        pairs.rfind(|(key, _)| *key == name).map(|(_, value)| decode(&value.replace('+', " ")))
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Sends it to its `host`. It speaks HTTP/1.0, in which an answer ends with its connection.
    pub fn send(&self) -> io::Result<Response> {
        let mut stream = TcpStream::connect(self.header("host"))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        let mut message = format!("{} {} HTTP/1.0\r\n", self.method, self.target);
        for (name, value) in self.headers.iter().filter(|(name, _)| is_passed_on(name)) {
            message += &format!("{name}: {value}\r\n");
        }
        message += &format!("content-length: {}\r\n\r\n{}", self.body.len(), self.body);
        stream.write_all(message.as_bytes())?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        Response::parse(&String::from_utf8_lossy(&answer)).ok_or(io::ErrorKind::InvalidData.into())
    }
}

impl Response {
    /// An answer in JSON. A `body` of null is not sent.
    pub fn new(status: u16, body: &Value) -> Self {
        match body {
            Value::Null => Self { status, headers: Headers::new(), body: String::new() },
            _ => Self::text(status, "application/json; charset=utf-8", &body.to_string()),
        }
    }

    pub fn text(status: u16, content_type: &str, body: &str) -> Self {
        Self { status, headers: Headers::new(), body: body.into() }
            .with("content-type", content_type)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    fn parse(answer: &str) -> Option<Self> {
        let (head, body) = answer.split_once("\r\n\r\n")?;
        let pairs = head.lines().skip(1).filter_map(|line| line.split_once(':'));
        let pairs = pairs.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
        let headers = pairs.filter(|(name, _)| is_passed_on(name)).collect();
        Some(Self { status: head.split(' ').nth(1)?.parse().ok()?, headers, body: body.into() })
    }
}

fn is_passed_on(header: &str) -> bool {
    !OF_THE_CONNECTION.contains(&header)
}

pub(crate) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
