//! An input tensor, typed or raw, as rows of numbers or of strings.

use bytemuck::Pod;
use bytes::{Buf, Bytes};

use super::infer_parameter::ParameterChoice;
use super::model_infer_request::InferInputTensor;
use crate::data::{Numbers, Strings, plain};
use crate::error::{Invalid, Result, quote, refuse};

pub enum Elements {
    Numbers(Numbers),
    Strings(Strings),
}

pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub elements: Elements,
}

impl Tensor {
    pub fn decode(input: InferInputTensor, raw: Option<Bytes>) -> Result<Self> {
        let InferInputTensor { name, datatype, shape, parameters, contents } = input;
        let invalid = |problem: &str| Invalid::column(&name, problem);
        let content_type =
            parameters.get("content_type").and_then(|found| found.parameter_choice.as_ref());
        if let Some(ParameterChoice::StringParam(encoding)) = content_type
            && ["pd_json", "base64"].contains(&encoding.as_str())
        {
            refuse!(invalid(&format!(
                "is encoded as {encoding}; send only strings or only numbers"
            )));
        }
        let typed = contents.unwrap_or_default();
        macro_rules! widened {
            ($raw:ty, $typed:expr) => {{
                let from_raw =
                    |raw| Some(unpack::<$raw>(raw)?.into_iter().map(|x| x as f64).collect());
                let from_typed = || Some($typed.into_iter().map(|x| x as f64).collect());
                raw.map_or_else(from_typed, from_raw).map(Numbers::F64).map(Elements::Numbers)
            }};
        }
        let elements = match datatype.as_str() {
            "FP32" => raw
                .map_or(Some(typed.fp32_contents), unpack)
                .map(Numbers::F32)
                .map(Elements::Numbers),
            "FP64" => raw
                .map_or(Some(typed.fp64_contents), unpack)
                .map(Numbers::F64)
                .map(Elements::Numbers),
            "BOOL" => widened!(u8, typed.bool_contents.into_iter().map(u8::from)),
            "INT8" => widened!(i8, typed.int_contents),
            "INT16" => widened!(i16, typed.int_contents),
            "INT32" => widened!(i32, typed.int_contents),
            "INT64" => widened!(i64, typed.int64_contents),
            "UINT8" => widened!(u8, typed.uint_contents),
            "UINT16" => widened!(u16, typed.uint_contents),
            "UINT32" => widened!(u32, typed.uint_contents),
            "UINT64" => widened!(u64, typed.uint64_contents),
            "BYTES" => {
                let texts = |elements: Vec<Bytes>| {
                    elements
                        .iter()
                        .map(|bytes| str::from_utf8(bytes))
                        .collect::<Result<Strings, _>>()
                };
                let texts = raw.map_or(Some(typed.bytes_contents), split).map(texts).transpose();
                texts.map_err(|_| invalid("is not UTF-8 text"))?.map(Elements::Strings)
            }
            _ => refuse!(invalid(&format!(
                "is {}; send FP32, FP64, BOOL, BYTES or integers",
                quote(&datatype)
            ))),
        };
        let elements = elements.ok_or_else(|| invalid("its raw contents end within an element"))?;
        let sizes: Option<Vec<usize>> = shape.iter().map(|&size| size.try_into().ok()).collect();
        let count = |sizes: &Vec<usize>| {
            sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
        };
        let fits = |sizes: &Vec<usize>| {
            count(sizes) == Some(elements.len()) && !sizes.iter().skip(1).any(|&size| size == 0)
        };
        let Some(shape) = sizes.filter(fits) else {
            let (shape, found) = (&shape[..shape.len().min(8)], elements.len());
            refuse!(invalid(&format!(
                "has the shape {shape:?}, but {found} elements of {datatype}"
            )));
        };
        Ok(Self { name, shape, elements })
    }

    /// How many rows it has, and how many elements in each.
    pub fn rows_and_width(&self) -> (usize, usize) {
        match self.shape[..] {
            [] => (1, 1),

            [rows, ref rest @ ..] => {
                (rows, rest.iter().fold(1, |width, &size| width.saturating_mul(size)))
            }
        }
    }
}

impl Elements {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Strings(strings) => strings.len(),
        }
    }
}

fn unpack<T: Pod>(raw: Bytes) -> Option<Vec<T>> {
    plain::from_bytes(&raw)
}

/// Raw strings each follow their length.
fn split(mut raw: Bytes) -> Option<Vec<Bytes>> {
    let mut elements = Vec::new();
    while !raw.is_empty() {
        let length = raw.try_get_u32_le().ok()? as usize;
        elements.push((length <= raw.len()).then(|| raw.split_to(length))?);
    }
    Some(elements)
}
