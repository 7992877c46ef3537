//! Creating and revoking access tokens.

use crate::{
    AccessToken, Actor, ClusterEventKind, Counted, Feature, Grant, Outcome, Rejection, Reply, Role,
    State, limits,
};

impl State {
    pub(crate) fn create_token(&mut self, grant: Grant) -> Outcome {
        if self.live_token(&grant.name).is_some() || self.access_token(&grant.hash).is_some() {
            return Err(Rejection::TokenExists(grant.name));
        }
        let needs_operator = !self.has(Feature::LocalAccount) && self.access_tokens.is_empty();
        if needs_operator && grant.role != Role::Operator {
            return Err(Rejection::NoOperatorLeft);
        }
        self.seed_token(grant)
    }

    /// Adds a token from a replica's own file, unless its hash is known. It replaces any token with
    /// its name, so an operator who has lost every token can get back in.
    pub(crate) fn seed_token(&mut self, grant: Grant) -> Outcome {
        if self.access_token(&grant.hash).is_none() {
            Rejection::unless_room(
                Counted::Tokens,
                self.access_tokens.len(),
                limits::ACCESS_TOKENS,
            )?;
            self.mark_revoked(&grant.name);
            self.add_to_journal(ClusterEventKind::TokenCreated(grant.name.clone(), grant.role));
            let token = AccessToken { grant, created: self.now, revoked: false };
            self.access_tokens.insert(token.grant.hash.clone(), token);
            self.token_changes += 1;
        }
        Ok(Reply::Done)
    }

    pub(crate) fn revoke_token(&mut self, name: &Actor) -> Outcome {
        self.live_token(name).ok_or_else(|| Rejection::NoSuchToken(name.clone()))?;
        let stays =
            |t: &AccessToken| !t.revoked && t.grant.role == Role::Operator && t.grant.name != *name;
        // A caller without a token is a replica's own account, which no revocation locks out.
        let is_account = self.has(Feature::LocalAccount) && self.actor.is_none();
        if !is_account && !self.access_tokens().any(stays) {
            return Err(Rejection::NoOperatorLeft);
        }
        self.mark_revoked(name);
        Ok(Reply::Done)
    }

    fn mark_revoked(&mut self, name: &Actor) {
        if let Some(hash) = self.live_token(name).map(|grant| grant.hash.clone()) {
            self.access_tokens[&hash].revoked = true;
            self.token_changes += 1;
            self.add_to_journal(ClusterEventKind::TokenRevoked(name.clone()));
        }
    }

    fn live_token(&self, name: &Actor) -> Option<&Grant> {
        let live = self.access_tokens().filter(|token| !token.revoked);
        live.map(|token| &token.grant).find(|grant| grant.name == *name)
    }
}
