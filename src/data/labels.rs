//! Labels are the caller's strings; this decides their order and which may stand together.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use unicode_normalization::UnicodeNormalization;

use crate::error::{Invalid, Result, list, list_quoted, quote};

/// How many rows have each label.
pub type LabelCounts = BTreeMap<String, u64>;

fn as_number(label: &str) -> Option<f64> {
    // Adding zero turns −0 into 0.
    label.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number + 0.0)
}

/// Sorts classes, numerically if all are numbers. Of two, the positive one ends up second.
pub fn order_classes(
    mut classes: Vec<String>,
    positive: Option<&str>,
) -> Result<Vec<String>, Invalid> {
    classes.sort();
    if classes.iter().all(|class| as_number(class).is_some()) {
        let number = |class: &str| as_number(class).unwrap_or_default();
        classes.sort_by(|a, b| number(a).total_cmp(&number(b)));
    }
    match (positive, &classes[..]) {
        (None, _) => {}
        (Some(positive), [_, second]) if second == positive => {}
        (Some(positive), [first, _]) if first == positive => classes.reverse(),
        (Some(positive), _) => {
            let (positive, labels) = (quote(positive), list_quoted(&classes));
            let problem = format!("{positive} is not one of two labels; the labels are {labels}");
            return Err(Invalid::field("positive_label", problem));
        }
    }
    Ok(classes)
}

/// Refuses two spellings of one number, which could as well be one class as two.
pub(super) fn check_spellings<'a>(labels: impl Iterator<Item = &'a String>) -> Result<(), Invalid> {
    let mut spellings = HashMap::new();
    for label in labels {
        let Some(number) = as_number(label) else { continue };
        // Long identifiers can differ and still round to one float.
        let exact = label.parse::<i128>().ok().filter(|whole| whole.unsigned_abs() >= 1 << 53);
        if let Some(other) = spellings.insert((number.to_bits(), exact), label) {
            let problem = format!(
                "is the same number as the label {}; use one spelling, or declare both as labels \
                 when creating the model",
                quote(other)
            );
            return Err(Invalid::label(label, problem));
        }
    }
    Ok(())
}

/// Without what a slip changes: case, width, accents' encoding, spaces or a full stop.
fn plain(label: &str) -> String {
    label.nfkc().collect::<String>().to_lowercase().trim().trim_end_matches('.').to_owned()
}

/// Refuses a new label that is more likely a slip of a class, or of an earlier new one, than a class
/// of its own. Single letters may well differ by case.
pub fn check_unlike<'a>(
    classes: impl Iterator<Item = &'a str>,
    new_labels: &[&'a str],
) -> Result<(), Invalid> {
    if new_labels.is_empty() {
        return Ok(());
    }
    let mut known: HashMap<_, _> = classes.map(|class| (plain(class), class)).collect();
    for &label in new_labels {
        let plain = plain(label);
        let is_one_letter = plain.chars().nth(1).is_none();
        let class = *known.entry(plain).or_insert(label);
        if class != label && !is_one_letter {
            let problem = format!(
                "looks like the class {}; send that, or declare both as labels when creating the model",
                quote(class)
            );
            return Err(Invalid::label(label, problem));
        }
    }
    Ok(())
}

pub fn note_lookalikes(classes: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    let pairs = classes.iter().filter_map(|class| {
        Some(format!("{} and {}", quote(seen.insert(plain(class), class)?), quote(class)))
    });
    let pairs = list(pairs);
    (!pairs.is_empty())
        .then(|| format!("these labels look alike but are separate classes: {pairs}; if they are not, give them one spelling"))
}
