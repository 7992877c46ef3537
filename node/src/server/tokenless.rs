//! The services that need no token, and that each replica answers by itself: health and reflection.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http::{Request, Response};
use tonic::body::Body;
use tonic::server::NamedService;
use tower::Service;

use super::responses;
use crate::auth::Origin;

/// A wrapper around such a service, which tells the port of each call that is under way.
#[derive(Clone)]
pub(super) struct Tokenless<S>(pub S);

impl<S: NamedService> NamedService for Tokenless<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Tokenless<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    S::Future: Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let origin = request.extensions().get::<Origin>();
        let call = origin.map(|origin| origin.usage.begin_tokenless_call());
        self.0.call(request).map_ok(|response| responses::finish(response, call)).boxed()
    }
}
