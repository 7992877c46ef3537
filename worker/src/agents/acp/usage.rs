//! The tokens that an agent reports with its answer.

use agent_client_protocol::v1::schema::{PromptResponse, Usage};

use crate::agents::TokenUsage;

pub(super) fn tokens(response: &PromptResponse) -> Option<TokenUsage> {
    response.usage.as_ref().map(from_usage).or_else(|| {
        // Gemini CLI has them here.
        let counts = &response.meta.as_ref()?.get("quota")?["token_count"];
        let (input, output) =
            counts["input_tokens"].as_u64().zip(counts["output_tokens"].as_u64())?;
        Some(TokenUsage { input, cached_input: 0, output })
    })
}

/// Converts the protocol's counts. Only some agents include their thinking in the output tokens, so
/// it is added if the total has room for it.
fn from_usage(usage: &Usage) -> TokenUsage {
    let input = usage.input_tokens.saturating_add(usage.cached_write_tokens.unwrap_or(0));
    let cached_input = usage.cached_read_tokens.unwrap_or(0);
    let parts = [input, cached_input, usage.output_tokens];
    let rest = parts.into_iter().fold(usage.total_tokens, u64::saturating_sub);
    let output = usage.output_tokens.saturating_add(rest.min(usage.thought_tokens.unwrap_or(0)));
    TokenUsage { input, cached_input, output }
}
