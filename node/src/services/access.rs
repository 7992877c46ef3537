//! `AccessService`: creates, revokes and lists access tokens.

use gateraft_proto::v1::access_service_server::AccessService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{ClientCommand, Grant, Invalid, Rejection, Role};
use tonic::Request;

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::auth::Caller;
use crate::convert::parse;
use crate::errors;

#[async_trait::async_trait]
impl AccessService for Api {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Answer<CreateTokenResponse> {
        let CreateTokenRequest { request_id, name, role, sha256 } = request.into_inner();
        let unknown =
            || errors::invalid(Invalid::new("role", "must be viewer, worker or operator"));
        let grant = Grant {
            name: parse(&name)?,
            role: Role::named(&role).ok_or_else(unknown)?,
            hash: parse(&sha256.to_lowercase())?,
        };
        // The first token closes an open cluster, so it must be one that can make others.
        if matches!(Caller::current(), Caller::Anyone(_)) && grant.role != Role::Operator {
            return Err(errors::rejected(Rejection::NoOperatorLeft));
        }
        self.write_once(&request_id, ClientCommand::CreateToken(grant)).await?;
        Ok(CreateTokenResponse {}.into())
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Answer<RevokeTokenResponse> {
        let RevokeTokenRequest { request_id, name } = request.into_inner();
        self.write_once(&request_id, ClientCommand::RevokeToken { name: parse(&name)? }).await?;
        Ok(RevokeTokenResponse {}.into())
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Answer<ListTokensResponse> {
        let (last, state) = (request.into_inner().page_token, self.replica.read().await?);
        let live = state.access_tokens().filter(|token| !token.revoked);
        let mut later: Vec<_> = live.filter(|token| *token.grant.name.as_str() > *last).collect();
        later.sort_by_key(|token| &token.grant.name);
        let page = later.into_iter().take(ROWS_PER_PAGE).map(|token| AccessToken {
            name: token.grant.name.to_string(),
            role: token.grant.role.to_string(),
            created_unix_ms: token.created.0,
        });
        let tokens: Vec<_> = page.collect();
        let next_page_token = next_page(&tokens, |token| token.name.clone());
        Ok(ListTokensResponse { tokens, next_page_token }.into())
    }
}
