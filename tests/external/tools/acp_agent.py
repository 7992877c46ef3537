"""A scripted agent on the Agent Client Protocol's own package. Each argument is a step:

ask:KIND:TITLE  asks for a permission, and sets $ANSWER to allow or deny
sh:COMMAND      runs a command in the session's folder, with $MODEL and $PROMPT set
say:TEXT        sends a message
cost:USD        reports what the session has cost
fail:MESSAGE    answers the prompt with an error
"""

import asyncio
import os
import sys

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id="always", name="Always", kind="allow_always"),
    schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]


class Scripted:
    def on_connect(self, client):
        self.client = client
        self.variables = {"MODEL": "small"}

    def config_options(self):
        models = [schema.SessionConfigSelectOption(value=m, name=m) for m in ["small", "large"]]
        choice = schema.SessionConfigOptionSelect(
            type="select",
            id="llm",
            name="Model",
            category="model",
            current_value=self.variables["MODEL"],
            options=models,
        )
        return [choice]

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        self.folder = cwd
        return acp.NewSessionResponse(session_id="session", config_options=self.config_options())

    async def set_config_option(self, config_id, session_id, value, **_):
        self.variables["MODEL"] = value
        return acp.SetSessionConfigOptionResponse(config_options=self.config_options())

    async def prompt(self, session_id, prompt, **_):
        self.variables["PROMPT"] = prompt[0].text
        for number, step in enumerate(sys.argv[1:]):
            await self.take(session_id, f"call-{number}", *step.split(":", 1))
        return acp.PromptResponse(stop_reason="end_turn")

    async def take(self, session, call, verb, text):
        async def tell(update):
            await self.client.session_update(session_id=session, update=update)

        match verb:
            case "ask":
                kind, title = text.split(":", 1)
                at = [schema.ToolCallLocation(path=title)] if kind in ("read", "edit") else None
                await tell(
                    schema.ToolCallStart(tool_call_id=call, title=title, kind=kind, locations=at)
                )
                answer = await self.client.request_permission(
                    session_id=session,
                    tool_call=schema.ToolCallUpdate(tool_call_id=call),
                    options=OPTIONS,
                )
                self.variables["ANSWER"] = answer.outcome.option_id
            case "sh":
                shell = await asyncio.create_subprocess_shell(
                    text,
                    cwd=self.folder,
                    env=os.environ | self.variables,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=sys.stderr,
                )
                await shell.wait()
            case "say":
                await tell(schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)))
            case "cost":
                cost = schema.Cost(amount=float(text), currency="USD")
                await tell(schema.UsageUpdate(used=1, size=2, cost=cost))
            case "fail":
                raise acp.RequestError(-32603, text)


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Scripted()))
