//! Seeded fuzzing of what reads the output of agents and checks: no input may make it panic.
//! `FUZZ_ROUNDS` makes the run longer.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::agents::presets;
use crate::agents::presets::tests::{replay, sample};
use crate::checks::reports::{junit, review, sarif};

const REVIEW: &str = "Hm.\n```json\n{\"verdict\": \"changes_requested\", \"findings\": [{\"message\": \"é\", \"line\": 1}]}\n```";

fn garble(text: &str, rng: &mut StdRng) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.random_range(1..4) {
        let [at, from] = [(); 2].map(|()| rng.random_range(0..=bytes.len()));
        let end = |start: usize, rng: &mut StdRng| bytes.len().min(start + rng.random_range(0..40));
        let (gone, copied) = (at..end(at, rng), from..end(from, rng));
        let piece = match rng.random_range(0..3) {
            0 => bytes[copied].to_vec(),
            1 => vec![rng.random()],
            _ => ["é", "\"", "{", "<", "&#", "\n", "\r\n", "\u{feff}"]
                .choose(rng)
                .unwrap()
                .as_bytes()
                .to_vec(),
        };
        bytes.splice(gone, piece);
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Keeps the text well-formed, so that the code behind the JSON parser is reached.
fn twist(value: &mut Value, rng: &mut StdRng) {
    match value {
        _ if rng.random_bool(0.01) => *value = Value::Null,
        Value::Array(items) => items.iter_mut().for_each(|item| twist(item, rng)),
        Value::Object(fields) => fields.values_mut().for_each(|field| twist(field, rng)),
        Value::Number(_) if rng.random_bool(0.2) => {
            *value = [json!(0), json!(-1), json!(i64::MAX), json!(u64::MAX), json!(1e300)]
                .choose(rng)
                .unwrap()
                .clone();
        }
        Value::String(text) if rng.random_bool(0.05) => *text = garble(text, rng),
        _ => {}
    }
}

fn mutate(text: &str, rng: &mut StdRng) -> String {
    if rng.random_bool(0.3) {
        return garble(text, rng);
    }
    let values: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    let Ok(mut values) = values else { return garble(text, rng) };
    values.iter_mut().for_each(|value| twist(value, rng));
    values.iter().map(|value| format!("{value}\n")).collect()
}

#[test]
fn no_output_makes_a_parser_panic() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let names = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let samples = names.map(|name| (sample(&name), name)).chain([(REVIEW.into(), "review".into())]);
    let price = gateraft_proto::v1::Price { input_micros: u64::MAX, ..Default::default() };
    let mut accepted = [0; 4];
    for (text, name) in samples {
        for seed in 0..rounds {
            let input = mutate(&text, &mut StdRng::seed_from_u64(seed));
            let preset = presets::ALL.iter().find(|preset| name.starts_with(preset.name));
            let read = || {
                [
                    name.ends_with(".sarif") && sarif::SarifReport::default().add(&input).is_ok(),
                    junit::JunitReport::default().add(&input).is_ok(),
                    review::read("check", &input).is_ok(),
                    preset
                        .is_some_and(|it| replay(it.name, Some(price), &input, &input).0.is_some()),
                ]
            };
            let outcomes =
                std::panic::catch_unwind(read).unwrap_or_else(|_| panic!("{name}, seed {seed}"));
            accepted
                .iter_mut()
                .zip(outcomes)
                .for_each(|(count, is_read)| *count += u32::from(is_read));
        }
    }
    assert!(
        !accepted.contains(&0),
        "a parser refused every input, and so was hardly tested: {accepted:?}"
    );
}
