//! What is done to the response of every public call on its way out.

use std::pin::Pin;

use futures::stream;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::Status;
use tonic::body::Body;

/// The longest text of an error. It travels in a header, at up to three times its size, and many
/// gRPC clients drop a response with over 8 KiB of headers.
const ERROR_BYTES: usize = 2_000;
const CUT: &str = " [...] ";

/// Bounds the size of the response's error, and holds `call` until the response has been sent.
pub(super) fn finish(mut response: Response<Body>, call: impl Send + 'static) -> Response<Body> {
    shorten_error(response.headers_mut());
    response.map(|body| {
        Body::new(body.map_frame(move |mut frame| {
            let _held = &call;
            frame.trailers_mut().map(shorten_error);
            frame
        }))
    })
}

/// Ends a stream with the error that `end` gives, unless it is over by then.
pub(super) fn until(body: Body, end: impl Future<Output = Status> + Send + 'static) -> Body {
    let next = |open: Option<(Body, Pin<Box<_>>)>| async move {
        let (mut body, mut end) = open?;
        let status: Status = tokio::select! {
            biased;
            frame = body.frame() => return Some((frame?, Some((body, end)))),
            status = &mut end => status,
        };
        let mut trailers = HeaderMap::new();
        Some((status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)), None))
    };
    Body::new(StreamBody::new(stream::unfold(Some((body, Box::pin(end))), next)))
}

/// Cuts the middle out of a long error, since its start says what happened and its end what to do.
fn shorten_error(headers: &mut HeaderMap) {
    let may_be_long = headers.get(Status::GRPC_MESSAGE).is_some_and(|it| it.len() > ERROR_BYTES);
    if may_be_long
        && let Some(status) = Status::from_header_map(headers)
        && let text = status.message()
        && text.len() > ERROR_BYTES
    {
        let half = (ERROR_BYTES - CUT.len()) / 2;
        let (start, end) =
            (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
        let shorter = Status::new(status.code(), [&text[..start], CUT, &text[end..]].concat());
        shorter.add_header(headers).ok();
    }
}

#[cfg(test)]
mod tests {
    use futures::future::ready;
    use tonic::Code;

    use super::*;

    #[tokio::test]
    async fn a_long_error_keeps_its_code_its_start_and_its_end_at_once_or_after_a_stream() {
        let long = || Status::not_found(format!("start {} end", "é".repeat(20_000)));
        let at_once = finish(long().into_http(), ()).headers().clone();
        let endless =
            Body::new(StreamBody::new(stream::pending::<Result<Frame<bytes::Bytes>, Status>>()));
        let stream = finish(Response::new(until(endless, ready(long()))), ()).into_body();
        let at_the_end = stream.collect().await.unwrap().trailers().unwrap().clone();

        for headers in [at_once, at_the_end] {
            let status = Status::from_header_map(&headers).unwrap();
            let text = status.message();
            assert!(text.starts_with("start é") && text.ends_with("é end") && text.contains(CUT));
            assert!(headers[Status::GRPC_MESSAGE].len() <= 3 * ERROR_BYTES);
            assert_eq!(status.code(), Code::NotFound);
        }
    }
}
