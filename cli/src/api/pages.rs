//! Reading a list that the API gives in pages.

use gateraft_proto::ClientError;

/// The rows of all pages. `page` takes a page's token, and returns its rows and the next page's
/// token.
pub async fn all_pages<T>(
    mut page: impl AsyncFnMut(String) -> Result<(Vec<T>, String), ClientError>,
) -> Result<Vec<T>, ClientError> {
    let (mut all, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        all.extend(more);
        token = next;
    }
    Ok(all)
}
