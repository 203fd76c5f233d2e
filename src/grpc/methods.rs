//! What the descriptors say of each call, and about how much memory its messages take once decoded.
//! An empty row is two bytes on the wire and a hundred times that in memory.

use std::sync::LazyLock;

use hashbrown::HashMap;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorSet};

use crate::proto::DESCRIPTORS;

pub struct Method {
    pub name: String,
    pub takes_stream: bool,
    pub gives_stream: bool,
    input: usize,
}

struct Shape {
    bytes: usize,
    /// By number.
    fields: Vec<Field>,
}

#[derive(Clone, Copy)]
enum Field {
    Message(usize),
    /// Each byte on the wire may become this many.
    Plain(usize),
}

#[derive(Default)]
struct Catalogue {
    by_path: HashMap<String, Method>,
    shapes: Vec<Shape>,
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let (files, mut messages) =
        (FileDescriptorSet::decode(DESCRIPTORS).unwrap_or_default().file, Vec::new());
    files
        .iter()
        .for_each(|file| list(&format!(".{}", file.package()), &file.message_type, &mut messages));
    let position = |wanted: &str| messages.iter().position(|(name, _)| name == wanted).unwrap_or(0);
    let mut catalogue = Catalogue::default();
    for (_, message) in &messages {
        let plain_fields = message.field.iter().filter(|field| field.oneof_index.is_none()).count();
        // A map's first entry brings a whole node.
        let maps = message
            .nested_type
            .iter()
            .filter(|nested| nested.options.as_ref().is_some_and(|options| options.map_entry()));
        let last = message.field.iter().map(|field| field.number()).max().unwrap_or(0);
        let mut fields = vec![Field::Plain(0); last as usize + 1];
        for field in &message.field {
            fields[field.number() as usize] = match field.r#type() {
                Type::Message => Field::Message(position(field.type_name())),
                Type::Uint32 | Type::Int32 => Field::Plain(4),
                Type::Uint64 | Type::Int64 => Field::Plain(8),
                _ => Field::Plain(1),
            };
        }
        let bytes = 24 * plain_fields + 32 * message.oneof_decl.len() + 640 * maps.count();
        catalogue.shapes.push(Shape { bytes, fields });
    }
    for (file, service) in
        files.iter().flat_map(|file| file.service.iter().map(move |service| (file, service)))
    {
        catalogue.by_path.extend(service.method.iter().map(|method| {
            let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
            let (takes_stream, input) = (method.client_streaming(), position(method.input_type()));
            let gives_stream = method.server_streaming();
            (path, Method { name: method.name().into(), takes_stream, gives_stream, input })
        }));
    }
    catalogue
});

fn list<'a>(
    scope: &str,
    messages: &'a [DescriptorProto],
    all: &mut Vec<(String, &'a DescriptorProto)>,
) {
    for message in messages {
        let name = format!("{scope}.{}", message.name());
        list(&name, &message.nested_type, all);
        all.push((name, message));
    }
}

impl Method {
    /// `None` for health, reflection and paths that do not exist.
    pub fn at(path: &str) -> Option<&'static Self> {
        CATALOGUE.by_path.get(path)
    }

    /// Whether requests and replies go on side by side.
    pub fn is_conversation(&self) -> bool {
        self.takes_stream && self.gives_stream
    }

    /// Whether it changes nothing, and has replies that may be far larger than its requests.
    pub fn may_be_refused_late(&self) -> bool {
        matches!(
            &*self.name,
            "Predict" | "PredictStream" | "ModelInfer" | "GetWeights" | "GetCurves"
        )
    }

    pub fn weigh(&self, request: &[u8]) -> usize {
        let mut total = 0;
        // Decoding will stop at the same fault, having taken no more than this.
        weigh(&CATALOGUE.shapes, self.input, request, 100, &mut total);
        total
    }
}

fn weigh(
    shapes: &[Shape],
    shape: usize,
    mut bytes: &[u8],
    depth: u32,
    total: &mut usize,
) -> Option<()> {
    *total += shapes[shape].bytes;
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
            *total += 8;
            continue;
        }
        let length = decode_varint(&mut bytes).ok()? as usize;
        let inner = bytes.split_off(..length)?;
        match shapes[shape].fields.get(number as usize) {
            Some(&Field::Message(shape)) => {
                weigh(shapes, shape, inner, depth.checked_sub(1)?, total)?
            }
            Some(&Field::Plain(growth)) => *total += 32 + growth * length,
            None => {}
        }
    }
    Some(())
}
