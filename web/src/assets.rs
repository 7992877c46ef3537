//! The style sheets, scripts and icon, which are built into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::visitor::Clients;

/// Each file's address, media type and text.
macro_rules! files {
    ($($media_type:literal: $($path:literal),+;)+) => {
        [$($((concat!("/", $path), $media_type, include_str!(concat!("../assets/", $path)))),+),+]
    };
}

pub(crate) fn router() -> Router<Clients> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "page.css", "review.css", "task.css", "diff.css", "charts.css";
        "text/javascript; charset=utf-8":
            "scripts/comments.js", "scripts/diff.js", "scripts/diff-keys.js", "scripts/dom.js",
            "scripts/forms.js", "scripts/http.js", "scripts/keys.js", "scripts/log.js",
            "scripts/page.js", "scripts/patch.js", "scripts/queue.js", "scripts/refresh.js",
            "scripts/selection.js", "scripts/send-back.js", "scripts/storage.js",
            "scripts/toast.js", "scripts/unsent.js";
    };
    files.into_iter().fold(Router::new(), |router, (path, media_type, text)| {
        router.route(path, get(([(CONTENT_TYPE, media_type)], text)))
    })
}
