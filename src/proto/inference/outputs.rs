//! From a prediction to tensors.

use bytes::Bytes;

use super::infer_parameter::ParameterChoice;
use super::model_infer_response::InferOutputTensor;
use super::model_metadata_response::TensorMetadata;
use super::{InferParameter, InferTensorContents, ModelInferRequest, ModelInferResponse};
use crate::data::Task;
use crate::error::{Invalid, Result, list, list_quoted, quote, refuse};
use crate::service::{Prediction, Signature};

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Label,
    Score,
    Probability,
    /// One for each class.
    Probabilities,
    Value,
}

impl Output {
    fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Score => "score",
            Self::Probability => "probability",
            Self::Probabilities => "probabilities",
            Self::Value => "value",
        }
    }

    fn all(signature: &Signature) -> &'static [Self] {
        match (signature.task, signature.has_probabilities) {
            (Task::Regression, _) => &[Self::Value],
            (Task::Classification, false) => &[Self::Label, Self::Score],
            (Task::Classification, true) => {
                &[Self::Label, Self::Score, Self::Probability, Self::Probabilities]
            }
        }
    }

    /// What a request asks for, under the names that it uses.
    pub fn asked(
        request: &ModelInferRequest,
        signature: &Signature,
    ) -> Result<Vec<(String, Self)>> {
        let all = Self::all(signature);
        if request.outputs.is_empty() {
            return Ok(all.iter().take(3).map(|&output| (output.name().into(), output)).collect());
        }
        if request.outputs.iter().any(|output| output.parameters.contains_key("classification")) {
            refuse!(Invalid::field(
                "outputs",
                "Triton's class_count is not supported; ask for \"probabilities\" or \"label\" without it"
            ));
        }
        let mut asked = Vec::new();
        for name in request.outputs.iter().map(|output| output.name.as_str()) {
            // MLServer's clients use scikit-learn's names.
            let usual = match name {
                "predict" => all[0].name(),
                "predict_proba" => Self::Probabilities.name(),
                name => name,
            };
            let is_new = asked.iter().all(|(earlier, _)| earlier != name);
            let output =
                all.iter().find(|output| is_new && output.name() == usual).ok_or_else(|| {
                    let known = list_quoted(all.iter().map(|output| output.name()));
                    Invalid::field(
                        "outputs",
                        format!("{} is unknown or repeated; choose from {known}", quote(name)),
                    )
                })?;
            asked.push((name.into(), *output));
        }
        Ok(asked)
    }

    fn describe(self, rows: i64, classes: usize) -> (String, Vec<i64>) {
        let datatype = if self == Self::Label { "BYTES" } else { "FP64" };
        (
            datatype.into(),
            if self == Self::Probabilities { vec![rows, classes as i64] } else { vec![rows] },
        )
    }
}

impl Signature {
    pub(crate) fn outputs(&self) -> Vec<TensorMetadata> {
        let describe = |output: &Output| {
            let (datatype, shape) = output.describe(-1, self.classes);
            TensorMetadata { name: output.name().into(), datatype, shape }
        };
        Output::all(self).iter().map(describe).collect()
    }
}

impl ModelInferResponse {
    pub(crate) fn new(
        request: ModelInferRequest,
        outputs: Vec<(String, Output)>,
        is_raw: bool,
        Prediction { version, head, answers, details, coverage, .. }: &Prediction,
    ) -> Self {
        // A model that has only learned has no version to ask for.
        let model_version = if *version == 0 { String::new() } else { version.to_string() };
        let model_name = request.model_name;
        let mut response = Self { model_name, model_version, id: request.id, ..Self::default() };
        let unfamiliar = &coverage.unfamiliar;
        for (name, columns) in
            [("unseen", &unfamiliar.unseen), ("out_of_range", &unfamiliar.out_of_range)]
        {
            let described = list(columns.iter().map(|(column, values)| {
                let (column, example, row) =
                    (quote(column), quote(&values.example), values.first_row + 1);
                format!("{column}: {} of the rows, such as {example} in row {row}", values.rows)
            }));
            response.parameters.extend((!columns.is_empty()).then(|| parameter(name, described)));
        }
        for (name, output) in outputs {
            let labels = answers
                .iter()
                .take_while(|_| output == Output::Label)
                .map(|answer| &head.classes()[answer.class]);
            let each_class = details.iter().flat_map(|detail| &detail.all_classes);
            let numbers: Vec<_> = match output {
                Output::Label => Vec::new(),
                Output::Score | Output::Value => {
                    answers.iter().map(|answer| answer.score).collect()
                }
                Output::Probability => {
                    answers.iter().filter_map(|answer| answer.probability).collect()
                }
                Output::Probabilities => each_class.filter_map(|class| class.probability).collect(),
            };
            let mut contents = None;
            if is_raw {
                let mut raw = bytemuck::cast_slice(&numbers).to_vec();
                for label in labels {
                    raw.extend((label.len() as u32).to_le_bytes());
                    raw.extend(label.as_bytes());
                }
                response.raw_output_contents.push(raw.into());
            } else {
                let bytes_contents = labels.cloned().map(Bytes::from).collect();
                contents = Some(InferTensorContents {
                    bytes_contents,
                    fp64_contents: numbers,
                    ..Default::default()
                });
            }
            let (datatype, shape) = output.describe(answers.len() as i64, head.classes().len());
            let content_type = if output == Output::Label { "str" } else { "np" };
            let parameters = [parameter("content_type", content_type.into())].into();
            response.outputs.push(InferOutputTensor {
                name,
                datatype,
                shape,
                parameters,
                contents,
            });
        }
        response
    }
}

fn parameter(name: &str, text: String) -> (String, InferParameter) {
    (name.into(), InferParameter { parameter_choice: Some(ParameterChoice::StringParam(text)) })
}
