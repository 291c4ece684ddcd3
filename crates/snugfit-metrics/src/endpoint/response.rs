//! Decides the reply to a request.

use std::panic::{AssertUnwindSafe, catch_unwind};

use httparse::{EMPTY_HEADER, Request, Status};

use crate::{Format, Registry};

const MAX_HEAD_BYTES: usize = 16 * 1024;
const MAX_HEADERS: usize = 100;

/// The whole reply to the request that `received` starts with, or `None` while more must arrive.
pub(super) fn respond(received: &[u8], registry: &Registry) -> Option<Vec<u8>> {
    let head = &received[..received.len().min(MAX_HEAD_BYTES)];
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    let response = match request.parse(head) {
        Ok(Status::Complete(_)) => route(&request, registry),
        Ok(Status::Partial) if head.len() < MAX_HEAD_BYTES => return None,
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => Response::refusal(
            "431 Request Header Fields Too Large",
            &format!("The limit is {MAX_HEADERS} headers in {MAX_HEAD_BYTES} bytes."),
        ),
        Err(_) => Response::refusal("400 Bad Request", "This port speaks plain HTTP/1."),
    };
    Some(response.into_bytes(request.method != Some("HEAD")))
}

fn route(request: &Request, registry: &Registry) -> Response {
    if request.path.and_then(|target| target.split('?').next()) != Some("/metrics") {
        return Response::refusal("404 Not Found", "The metrics are at /metrics.");
    }
    if !matches!(request.method, Some("GET" | "HEAD")) {
        return Response::refusal("405 Method Not Allowed", "Use GET.");
    }
    let accept: Vec<_> = (request.headers.iter())
        .filter(|header| header.name.eq_ignore_ascii_case("accept"))
        .map(|header| String::from_utf8_lossy(header.value))
        .collect();
    let format = Format::negotiate(&accept.join(","));
    // The registry also holds the caller's collectors, and one panic must not end all scrapes.
    match catch_unwind(AssertUnwindSafe(|| format.encode(registry))) {
        Ok(Ok(body)) => Response { status: "200 OK", content_type: format.content_type(), body },
        _ => Response::refusal("500 Internal Server Error", "A collector failed."),
    }
}

struct Response {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Response {
    fn refusal(status: &'static str, advice: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{advice}\n") }
    }

    fn into_bytes(self, with_body: bool) -> Vec<u8> {
        let Self { status, content_type, body } = self;
        let head = format!(
            "HTTP/1.1 {status}\r\n\
             Content-Type: {content_type}\r\n\
             Content-Length: {}\r\n\
             Allow: GET, HEAD\r\n\
             Vary: Accept\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        [head.as_bytes(), if with_body { body.as_bytes() } else { &[] }].concat()
    }
}
