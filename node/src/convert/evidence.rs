//! Converts checks' results, concerns and flaky tests, in both directions.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    ApiBytes, AttemptId, CheckOutcome, CheckResult, CheckRun, Concern, Evidence, FlakyTest, Money,
    RedBase, TestChanges, TestCounts,
};
use prost::Message;
use tonic::Status;

use super::requests::{missing, parse};

const OUTCOMES: [(pb::CheckOutcome, CheckOutcome); 7] = [
    (pb::CheckOutcome::Passed, CheckOutcome::Passed),
    (pb::CheckOutcome::Failed, CheckOutcome::Failed),
    (pb::CheckOutcome::Flaky, CheckOutcome::Flaky),
    (pb::CheckOutcome::FailsOnBase, CheckOutcome::FailsOnBase),
    (pb::CheckOutcome::Skipped, CheckOutcome::Skipped),
    (pb::CheckOutcome::NoVerdict, CheckOutcome::NoVerdict),
    (pb::CheckOutcome::NotRun, CheckOutcome::NotRun),
];

pub(super) fn evidence(verdict: &pb::Verdict) -> Result<Evidence, Status> {
    let red_base = |red: &pb::RedBase| {
        Ok::<_, Status>(RedBase { failure: parse(&red.failure)?, has_moved: red.has_moved })
    };
    let concern = |pb::Concern { kind, file, message }: &pb::Concern| {
        Ok(Concern { kind: parse(kind)?, file: file.clone(), message: message.clone() })
    };
    Ok(Evidence {
        checks: verdict.checks.iter().map(check_result).collect::<Result<_, _>>()?,
        concerns: verdict.concerns.iter().map(concern).collect::<Result<_, Status>>()?,
        red_base: verdict.red_base.as_ref().map(red_base).transpose()?,
    })
}

fn check_result(result: &pb::CheckResult) -> Result<CheckResult, Status> {
    let outcome = OUTCOMES.iter().find(|(given, _)| *given == result.outcome());
    Ok(CheckResult {
        name: parse(&result.name)?,
        outcome: outcome.ok_or_else(|| missing("outcome"))?.1,
        is_reused: result.reused,
        duration_ms: result.duration_ms,
        tests: result.tests.map(|pb::TestCounts { passed, failed, skipped }| TestCounts {
            passed,
            failed,
            skipped,
        }),
        cost: result.cost_micros.map(|micros| Money { micros }),
        key: result.key.as_deref().map(parse).transpose()?,
        test_changes: result
            .test_changes
            .map(|pb::TestChanges { added, removed }| TestChanges { added, removed }),
    })
}

pub(crate) fn check_run(
    attempt_id: AttemptId,
    run: Option<pb::CheckRun>,
) -> Result<CheckRun, Status> {
    let run = run.ok_or_else(|| missing("run"))?;
    let result = check_result(run.result.as_ref().ok_or_else(|| missing("result"))?)?;
    Ok(CheckRun {
        attempt_id,
        check: result.name,
        key: result.key.ok_or_else(|| missing("key"))?,
        is_free_failure: result.outcome == CheckOutcome::Failed && result.cost.is_none(),
        details: ApiBytes(run.encode_to_vec()),
    })
}

pub(super) fn check_result_out(result: &CheckResult) -> pb::CheckResult {
    let outcome = OUTCOMES.iter().find(|(_, stored)| *stored == result.outcome);
    pb::CheckResult {
        name: result.name.to_string(),
        outcome: outcome.map_or(0, |(outcome, _)| (*outcome).into()),
        reused: result.is_reused,
        duration_ms: result.duration_ms,
        tests: result.tests.map(|TestCounts { passed, failed, skipped }| pb::TestCounts {
            passed,
            failed,
            skipped,
        }),
        cost_micros: result.cost.map(|cost| cost.micros),
        key: result.key.as_ref().map(ToString::to_string),
        test_changes: result
            .test_changes
            .map(|TestChanges { added, removed }| pb::TestChanges { added, removed }),
    }
}

pub(super) fn concern_out(Concern { kind, file, message }: &Concern) -> pb::Concern {
    pb::Concern { kind: kind.to_string(), file: file.clone(), message: message.clone() }
}

pub(super) fn red_base_out(red: &RedBase) -> pb::RedBase {
    pb::RedBase { failure: red.failure.to_string(), has_moved: red.has_moved }
}

pub(crate) fn flaky_test_out(flaky: &FlakyTest) -> pb::FlakyTest {
    pb::FlakyTest {
        check: flaky.check.to_string(),
        test: flaky.test.clone(),
        count: flaky.count,
        last_unix_ms: flaky.last_seen.0,
        last_task: flaky.last_task.to_string(),
    }
}
