//! Counts the messages in a request without decoding it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gateraft_proto::v1;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorSet};

use super::MESSAGES_IN_A_REQUEST;

/// The part of the API's schema that says which fields hold messages.
#[derive(Default)]
struct Schema {
    /// The type of each RPC's request, by its path.
    requests: BTreeMap<String, String>,
    fields: BTreeMap<String, BTreeMap<u32, String>>,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for file in FileDescriptorSet::decode(v1::DESCRIPTORS).expect("the build wrote it").file {
        schema.add(&format!(".{}", file.package()), &file.message_type);
        for service in &file.service {
            for method in &service.method {
                let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
                schema.requests.insert(path, method.input_type().into());
            }
        }
    }
    schema
});

impl Schema {
    fn add(&mut self, scope: &str, messages: &[DescriptorProto]) {
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type);
            let nested = message.field.iter().filter(|field| field.r#type() == Type::Message);
            let nested = nested.map(|field| (field.number() as u32, field.type_name().into()));
            self.fields.insert(name, nested.collect());
        }
    }

    /// Counts the messages in `bytes`, which encode a message of the type `name`. It stops past the
    /// limit, and at bytes that will not decode anyway. The recursion ends, because no type of the
    /// API contains itself.
    fn count(&self, name: &str, mut bytes: &[u8]) -> usize {
        let mut count = 1;
        while count <= MESSAGES_IN_A_REQUEST
            && let Ok((number, kind)) = decode_key(&mut bytes)
        {
            let mut value = bytes;
            if skip_field(kind, number, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
            if let Some(nested) = self.fields[name].get(&number)
                && kind == WireType::LengthDelimited
                && let Ok(length) = prost::decode_length_delimiter(&mut value)
            {
                count += self.count(nested, &value[..length]);
            }
        }
        count
    }
}

pub(super) fn count_messages(path: &str, request: &[u8]) -> usize {
    SCHEMA.requests.get(path).map_or(0, |name| SCHEMA.count(name, request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_counted_at_every_depth_and_text_is_never_taken_for_them() {
        let gate = v1::Gate { checks: vec![v1::Check::default(); 3], ..Default::default() };
        let project = v1::Project {
            gates: vec![gate; 2],
            setup: Some("\u{4a}\0".repeat(100)),
            ..Default::default()
        };
        let request = v1::ApplyProjectRequest { project: Some(project), ..Default::default() };
        let (path, bytes) = ("/gateraft.v1.ProjectService/ApplyProject", request.encode_to_vec());

        assert_eq!(count_messages(path, &bytes), 1 + 1 + 2 + 6);
        assert!((0..bytes.len()).all(|cut| count_messages(path, &bytes[..cut]) == 1));
        // Each pair is an empty task.
        let flood = [0x1a, 0].repeat(1_000_000);
        let count = count_messages("/gateraft.v1.TaskService/ImportTasks", &flood);
        assert_eq!(count, MESSAGES_IN_A_REQUEST + 1);
    }
}
