"""One attempt at one step, in a repository of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import grpc
from cluster import call
from gateraft.v1 import task_pb2
from gateraft.v1 import worker_pb2 as pb
from gateraft.v1.worker_pb2_grpc import WorkerServiceStub

IDENTITY = ["-c", "user.name=Python worker", "-c", "user.email=worker@gateraft.invalid"]


class NoResult(Exception):
    def __init__(self, reason: str, failure: pb.Failure = pb.FAILURE_INFRA) -> None:
        super().__init__(reason)
        self.failure = failure


class Attempt(threading.Thread):
    def __init__(self, assignment: pb.Assignment) -> None:
        super().__init__()
        self.assignment = assignment
        self.workspace = assignment.workspace
        self.ref = pb.AttemptRef(task=assignment.task, token=assignment.token)
        self.is_stopped = False
        self.command: subprocess.Popen[str] | None = None

    def stop(self) -> None:
        self.is_stopped = True
        if self.command and self.command.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.command.pid, signal.SIGKILL)

    def run(self) -> None:
        try:
            with tempfile.TemporaryDirectory() as self.folder:
                self.take_step()
        except NoResult as error:
            if not self.is_stopped:
                failure = pb.RecordFailureRequest(
                    attempt=self.ref, failure=error.failure, reason=str(error)[-2000:]
                )
                call(WorkerServiceStub, "RecordFailure", failure)
        except grpc.RpcError as error:
            # Most likely the step has gone to another attempt.
            print(f"{self.assignment.task.id}: {error.details()}", file=sys.stderr)

    def take_step(self) -> None:
        step, dev, gate = (
            self.assignment.WhichOneof("step"),
            self.assignment.dev,
            self.assignment.gate,
        )
        if self.workspace.setup or gate.protected_paths or self.assignment.HasField("kept"):
            raise NoResult("this worker knows no setup, protected paths or pull requests")
        self.git("init")
        if step == "dev" and dev.agent.run and not dev.correction.rebase:
            self.develop(dev)
        elif step == "gate" and all(check.run for check in gate.gate.checks):
            self.judge(gate)
        else:
            raise NoResult("this worker runs only `run` agents and `run` checks")

    def develop(self, step: pb.DevStep) -> None:
        start, base = self.check_out(self.workspace.base)
        prompt = Path(self.folder, ".git", "prompt.md")
        parts = [step.title, step.prompt, *step.notes, step.correction.diagnosis]
        prompt.write_text("\n\n".join(parts), encoding="utf-8")
        status, output = self.shell(step.agent.run, GATERAFT_PROMPT_FILE=str(prompt))
        self.git("add", "--all")
        tree = self.git("write-tree")
        if status != 0 or tree == self.git("rev-parse", f"{start}^{{tree}}"):
            raise NoResult(
                f"the agent failed or changed nothing: {output}", pb.FAILURE_AGENT_FAILED
            )
        commit = self.git(*IDENTITY, "commit-tree", tree, "-p", base, "-m", step.title)
        self.hand_off(commit)
        revision = pb.RecordRevisionRequest(attempt=self.ref, commit=commit, base_commit=base)
        call(WorkerServiceStub, "RecordRevision", revision)

    def judge(self, step: pb.GateStep) -> None:
        commit, base = self.check_out(step.source_branch)
        if not self.assignment.HasField("revision"):
            self.hand_off(commit)
            pin = pb.PinRevisionRequest(attempt=self.ref, commit=commit, base_commit=base)
            call(WorkerServiceStub, "PinRevision", pin)
        verdict = task_pb2.Verdict(gate=step.gate.name, commit=commit)
        for check in step.gate.checks:
            status, output = self.shell(check.run)
            if status != 0:
                verdict.findings.add(check=check.name, message=f"exit {status}\n{output[-2000:]}")
        if verdict.findings:
            verdict.decision = task_pb2.DECISION_CHANGES_REQUESTED
        else:
            verdict.decision = task_pb2.DECISION_APPROVED
            if step.HasField("publish"):
                self.publish(step.publish, commit)
        report = pb.RecordGateVerdictRequest(attempt=self.ref, verdict=verdict)
        call(WorkerServiceStub, "RecordGateVerdict", report)

    def publish(self, order: pb.Publish, commit: str) -> None:
        branch, repo = f"refs/heads/{order.branch}", self.workspace.repo
        tip = self.git("ls-remote", "--", repo, branch).partition("\t")[0]
        if tip not in ["", commit, *order.replaceable]:
            raise NoResult(f"someone else has pushed to {order.branch}")
        # Between the read and the swap, so that a superseded attempt cannot undo a later one's push.
        call(WorkerServiceStub, "ConfirmAttempt", pb.ConfirmAttemptRequest(attempt=self.ref))
        self.git("push", f"--force-with-lease={branch}:{tip}", "--", repo, f"{commit}:{branch}")

    def check_out(self, branch: str) -> tuple[str, str]:
        """Takes the assignment's revision, or else the branch. Returns the commit and its base."""
        revision, repo = self.assignment.revision, self.workspace.repo
        if revision.commit:
            self.git("fetch", "--", self.workspace.handoff_repo, revision.git_ref)
            commit, base = revision.commit, revision.base_commit
        else:
            self.git("fetch", "--", repo, f"refs/heads/{branch}:refs/work")
            self.git("fetch", "--", repo, f"refs/heads/{self.workspace.base}:refs/base")
            commit = self.git("rev-parse", "refs/work")
            base = self.git("merge-base", commit, "refs/base")
        self.git("checkout", "--detach", commit)
        return commit, base

    def hand_off(self, commit: str) -> None:
        self.git(
            "push", "--", self.workspace.handoff_repo, f"{commit}:{self.assignment.attempt_ref}"
        )

    def git(self, *args: str) -> str:
        ran = subprocess.run(
            ["git", *args], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if ran.returncode != 0:
            raise NoResult(ran.stderr)
        return ran.stdout.strip()

    def shell(self, command: str, **variables: str) -> tuple[int, str]:
        self.command = subprocess.Popen(
            ["sh", "-c", command],
            cwd=self.folder,
            env={**os.environ, "GATERAFT_TOKEN": "", **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        if self.is_stopped:
            self.stop()
        output = self.command.communicate()[0].replace("\0", "")
        # These say that the command did not run to its end, which is no verdict.
        if self.is_stopped or not 0 <= self.command.returncode < 126:
            raise NoResult(f"`{command}` did not finish: {output}")
        return self.command.returncode, output
