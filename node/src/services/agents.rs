//! `AgentService`: lists, adds, retires and rearms a project's dev agents.

use gateraft_proto::v1::agent_service_server::AgentService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{AgentId, ClientCommand, Invalid, Reply};
use tonic::{Request, Status};

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::convert::{self, parse};
use crate::errors;

impl Api {
    async fn change_agents(
        &self,
        request_id: &str,
        write: ClientCommand,
    ) -> Result<Vec<String>, Status> {
        match self.write_once(request_id, write).await? {
            Reply::Agents(agents) => Ok(agents.iter().map(ToString::to_string).collect()),
            other => Err(errors::unexpected(other)),
        }
    }
}

#[async_trait::async_trait]
impl AgentService for Api {
    async fn list_agents(&self, request: Request<ListAgentsRequest>) -> Answer<ListAgentsResponse> {
        let ListAgentsRequest { project, page_token } = request.into_inner();
        let (id, last) = (parse(&project)?, page_start(&page_token)?);
        let state = self.replica.read().await?;
        let project = state.project(&id).map_err(errors::rejected)?;
        let later = project.agents().filter(|(agent, _)| Some(*agent) > last.as_ref());
        let page: Vec<_> = later.take(ROWS_PER_PAGE).collect();
        let next_page_token =
            next_page(&page, |(last, _)| format!("{}/{}", last.module, last.number));
        let list = convert::agents(&state, (&id, project), page, self.replica.now());
        Ok(ListAgentsResponse { next_page_token, ..list }.into())
    }

    async fn parallelize_agent(
        &self,
        request: Request<ParallelizeAgentRequest>,
    ) -> Answer<ParallelizeAgentResponse> {
        let ParallelizeAgentRequest { request_id, project, module } = request.into_inner();
        let write =
            ClientCommand::Parallelize { project: parse(&project)?, module: parse(&module)? };
        let agent = self.change_agents(&request_id, write).await?.pop().unwrap_or_default();
        Ok(ParallelizeAgentResponse { agent }.into())
    }

    async fn retire_agent(
        &self,
        request: Request<RetireAgentRequest>,
    ) -> Answer<RetireAgentResponse> {
        let RetireAgentRequest { request_id, project, agent } = request.into_inner();
        self.change_agents(&request_id, ClientCommand::Retire { project: parse(&project)?, agent })
            .await?;
        Ok(RetireAgentResponse {}.into())
    }

    async fn rearm_agents(
        &self,
        request: Request<RearmAgentsRequest>,
    ) -> Answer<RearmAgentsResponse> {
        let RearmAgentsRequest { request_id, project, agent } = request.into_inner();
        let write = ClientCommand::Rearm { project: parse(&project)?, agent };
        Ok(RearmAgentsResponse { agents: self.change_agents(&request_id, write).await? }.into())
    }
}

fn page_start(page_token: &str) -> Result<Option<AgentId>, Status> {
    let agent = || {
        let (module, number) = page_token.split_once('/')?;
        Some(AgentId { module: module.parse().ok()?, number: number.parse().ok()? })
    };
    let invalid = || errors::invalid(Invalid::new("page_token", "must be that of an earlier page"));
    (!page_token.is_empty()).then(|| agent().ok_or_else(invalid)).transpose()
}
