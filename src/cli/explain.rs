//! `perceptd explain`.

use anyhow::Result;

use super::json;
use crate::client::Client;
use crate::proto as pb;
use crate::terminal::console::print;
use crate::terminal::layout;

#[derive(clap::Args)]
pub struct Explain {
    model: String,
    /// How many features to list.
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    top: u32,
    /// List the features that speak most for this class.
    #[arg(long, allow_hyphen_values = true)]
    label: Option<String>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = pb::GetWeightsRequest {
            model: self.model,
            top: self.top,
            label: self.label.clone(),
            ..Default::default()
        };
        let reply = client.models().get_weights(request).await?.into_inner();
        if self.json {
            return json::print(&json::value(&reply)?);
        }
        let rows = reply.features.iter().enumerate().filter_map(|(at, feature)| {
            let wanted = reply.planes.iter().filter(|plane| {
                reply.planes.len() == 1 || self.label.is_none() || plane.label == self.label
            });
            let plane =
                wanted.max_by(|a, b| a.weights[at].abs().total_cmp(&b.weights[at].abs()))?;
            // A lone plane's negative weights speak for the other class.
            let (weight, label) = match (plane.weights[at], &reply.labels[..]) {
                (weight, [negative, _]) if weight < 0.0 => (-weight, negative.as_str()),
                (weight, _) => (weight, plane.label()),
            };
            Some([layout::figure(weight), label.into(), feature.name.clone()])
        });
        let header = ["weight", if reply.labels.is_empty() { "" } else { "for" }, "feature"]
            .map(String::from);
        print(layout::table([header].into_iter().chain(rows)))
    }
}
