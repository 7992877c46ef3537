//! A change can add a public submodule, and cannot have the worker fetch one with the account's login.

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_new_submodule_is_fetched_without_the_accounts_login_and_one_of_the_base_with_it() {
    let cluster = Cluster::confined(&[]);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, folder) = (listener.local_addr().unwrap(), cluster.repo.remote.clone());
    // It serves the test's own repository as plain files, under `/public` and under `/private`.
    let serve = move |uri: Uri, headers: HeaderMap| async move {
        let (kind, file) = uri.path()[1..].split_once('/').unwrap();
        if kind == "private" && !headers.contains_key(header::AUTHORIZATION) {
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic")])
                .into_response();
        }
        fs::read(folder.join(file)).map_err(|_| StatusCode::NOT_FOUND).into_response()
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    cluster.repo.git(&["update-server-info"]);
    cluster.write(&[(".netrc", "machine 127.0.0.1 login ada password dummy\n")]);
    cluster.apply_check("", "run = 'test -e library/README'");
    let (start, checkout) = (cluster.repo.tip("main"), &cluster.repo.checkout);
    let add_submodule = |branch: &str, kind: &str| {
        git(checkout, &["reset", "--hard", &start]);
        fs::create_dir_all(checkout.join("library")).unwrap();
        git(
            checkout,
            &["update-index", "--add", "--cacheinfo", &format!("160000,{start},library")],
        );
        let entry =
            format!("[submodule \"library\"]\npath = library\nurl = http://{address}/{kind}\n");
        cluster.repo.push(branch, &[(".gitmodules", &entry)]);
    };

    for kind in ["public", "private"] {
        add_submodule(kind, kind);
        cluster.submit(kind, &["--branch", kind]);
    }

    cluster.settles_at("public", "awaiting_user");
    cluster.blocks("private", "infra", "cannot check out the submodules");
    add_submodule("main", "private");
    cluster.approves("later", &[("a", "")]);
}
