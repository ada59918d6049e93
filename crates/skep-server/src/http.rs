//! `GET /health`, which says only whether the metastore works, and `GET /metrics`, which needs the token.

use std::io::{self, BufRead, Read};

use skep_metastore::wire;

use crate::Service;
use crate::door::{Refusal, Stream};

const MAX_HEAD: u64 = 16 * 1024;
const MAX_HEADERS: usize = 64;
const TEXT: &str = "Content-Type: text/plain; charset=utf-8";
const METRICS: &str = "Content-Type: application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Reply {
    status: &'static str,
    header: &'static str,
    body: String,
    refusal: Option<Refusal>,
}

fn text(status: &'static str, body: &str) -> Reply {
    Reply { status, header: TEXT, body: format!("{body}\n"), refusal: None }
}

impl Service {
    /// Answers one request, of which `start` has been read.
    pub(crate) fn answer_http(
        &self,
        start: &[u8],
        mut stream: Stream<'_>,
        is_secure_enough: bool,
    ) -> io::Result<Option<Refusal>> {
        let (mut head, mut rest) = (start.to_vec(), (&mut stream).take(MAX_HEAD));
        while rest.read_until(b'\n', &mut head)? > b"\r\n".len() {}
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let Reply { status, header, body, refusal } = match request.parse(&head) {
            Ok(parsed) if parsed.is_complete() => self.reply_to(&request, is_secure_enough),
            _ => Reply {
                refusal: Some(Refusal::Protocol),
                ..text("400 Bad Request", "this is not HTTP")
            },
        };
        let length = body.len();
        let body = if request.method == Some("HEAD") { "" } else { &body };
        let reply = format!(
            "HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        );
        wire::send(stream.get_mut(), reply.as_bytes()).map(|()| refusal)
    }

    fn reply_to(&self, request: &httparse::Request<'_, '_>, is_secure_enough: bool) -> Reply {
        let shown = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("authorization"));
        let token = shown.and_then(|it| it.value.split_at_checked("bearer ".len()));
        let has_token = token.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"bearer ") && self.is_token(token)
        });
        let metastore = &self.connection.metastore;
        let unwell =
            |_| text("503 Service Unavailable", "the metastore does not work; see the log");
        match request.path.and_then(|path| path.split('?').next()) {
            _ if !matches!(request.method, Some("GET" | "HEAD")) => {
                Reply { header: "Allow: GET, HEAD", ..text("405 Method Not Allowed", "use GET") }
            }
            Some("/health") => metastore
                .heartbeat(metastore.session())
                .map_or_else(unwell, |()| text("200 OK", "ok")),
            Some("/metrics") if !is_secure_enough => {
                Reply { refusal: Some(Refusal::Tls), ..text("403 Forbidden", "use HTTPS") }
            }
            Some("/metrics") if !has_token => Reply {
                header: "WWW-Authenticate: Bearer",
                refusal: Some(Refusal::Token),
                ..text("401 Unauthorized", "send the token as a bearer token")
            },
            Some("/metrics") => self.metrics.render(metastore).map_or_else(unwell, |body| Reply {
                header: METRICS,
                body,
                ..text("200 OK", "")
            }),
            _ => text("404 Not Found", "there are /health and /metrics"),
        }
    }
}
