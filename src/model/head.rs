//! What a model outputs. A head turns a truth into targets for the planes, and their scores into an
//! answer, so that nothing else has to ask how many classes there are.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::Link;
use crate::data::{Task, check_name};

type Classes = Arc<Vec<String>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Head {
    /// One plane, whose score gives the number.
    Number(Link),
    /// A model that is learning classes, and has met one at most.
    OneClass(Classes),
    /// One plane, on which the second class scores high.
    TwoClasses(Classes),
    /// A plane for each class, which tells it from all the others.
    OneVsRest(Classes),
    /// A plane for each class, where only the differences between their scores count.
    Softmax(Classes),
}

/// How more than two classes are told apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Multiclass {
    OneVsRest,
    Softmax,
}

/// A row's truth: the position of its class, or its number. The head knows which. It has no tag, so
/// that rows stay small and can go to disk as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Target(u64);

impl Target {
    pub fn of_class(class: usize) -> Self {
        Self(class as u64)
    }

    pub fn of_number(number: f64) -> Self {
        Self(number.to_bits())
    }

    #[inline(always)]
    pub fn class(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub fn number(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// What some neighbouring planes should score for a row: ±1 for a class, or else the row's number.
#[derive(Clone, Copy)]
pub struct PlaneTargets {
    is_number: bool,
    first_class: usize,
}

impl PlaneTargets {
    /// It chooses between values and not between branches, so that a loop over planes vectorises.
    #[inline(always)]
    pub fn at(self, plane: usize, target: Target) -> f64 {
        let sign = if target.class() == self.first_class + plane { 1.0 } else { -1.0 };
        if self.is_number { target.number() } else { sign }
    }

    /// The same for the planes from `first` on.
    pub fn starting_at(self, first: usize) -> Self {
        Self { first_class: self.first_class + first, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// A position among the classes; 0 for regression.
    pub class: usize,
    /// The predicted number, the signed score of two classes, or the winner's score.
    pub score: f64,
    /// That of the positive class of two, or else of the winner.
    pub probability: Option<f64>,
}

impl Head {
    /// With no classes, it is for regression.
    pub fn new(classes: impl Into<Classes>, multiclass: Multiclass) -> Self {
        let classes = classes.into();
        match (classes.len(), multiclass) {
            (0, _) => Self::Number(Link::Identity),
            (1, _) => Self::OneClass(classes),
            (2, _) => Self::TwoClasses(classes),
            (_, Multiclass::OneVsRest) => Self::OneVsRest(classes),
            (_, Multiclass::Softmax) => Self::Softmax(classes),
        }
    }

    /// One that has seen no row.
    pub fn empty(task: Task) -> Self {
        match task {
            Task::Regression => Self::Number(Link::Identity),
            Task::Classification => Self::OneClass(Classes::default()),
        }
    }

    /// The same, unless it has more than two classes.
    pub fn with(&self, multiclass: Multiclass) -> Self {
        match self {
            Self::OneVsRest(classes) | Self::Softmax(classes) => {
                Self::new(classes.clone(), multiclass)
            }
            other => other.clone(),
        }
    }

    /// Whether it could have been made by [`new`](Self::new), which one from a file might not.
    pub fn is_sound(&self) -> bool {
        if let Self::Number(link) = self {
            return link.is_sound();
        }
        let classes = self.classes();
        Self::new(classes.to_vec(), Multiclass::Softmax) == self.with(Multiclass::Softmax)
            && self.planes() == Self::planes_for(classes.len())
            && classes.iter().all(|class| check_name(class).is_ok())
            && HashSet::<_>::from_iter(classes).len() == classes.len()
    }

    pub fn task(&self) -> Task {
        if self.is_number() { Task::Regression } else { Task::Classification }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }

    /// Scores of classes are taken as they are.
    #[inline(always)]
    pub fn link(&self) -> Link {
        if let Self::Number(link) = self { *link } else { Link::Identity }
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::TwoClasses(_))
    }

    pub fn is_softmax(&self) -> bool {
        matches!(self, Self::Softmax(_))
    }

    pub fn classes(&self) -> &[String] {
        match self {
            Self::Number(_) => &[],
            Self::OneClass(classes)
            | Self::TwoClasses(classes)
            | Self::OneVsRest(classes)
            | Self::Softmax(classes) => classes,
        }
    }

    pub fn position(&self, label: &str) -> Option<usize> {
        self.classes().iter().position(|class| class == label)
    }

    pub fn positive_label(&self) -> Option<&String> {
        if let Self::TwoClasses(classes) = self { classes.last() } else { None }
    }

    pub fn planes(&self) -> usize {
        match self {
            Self::Number(_) | Self::OneClass(_) | Self::TwoClasses(_) => 1,
            Self::OneVsRest(classes) | Self::Softmax(classes) => classes.len(),
        }
    }

    /// How many planes a head of so many classes has.
    pub fn planes_for(classes: usize) -> usize {
        if classes > 2 { classes } else { 1 }
    }

    /// The class that scores high on each plane; none for regression.
    pub fn plane_labels(&self) -> &[String] {
        if self.is_binary() { &self.classes()[1..] } else { self.classes() }
    }

    /// The plane that speaks for a class, and the sign that it speaks with.
    pub fn plane_of(&self, class: usize) -> (usize, f64) {
        match self {
            Self::TwoClasses(_) => (0, if class == 1 { 1.0 } else { -1.0 }),
            _ => (class, 1.0),
        }
    }

    pub fn plane_targets(&self) -> PlaneTargets {
        PlaneTargets { is_number: self.is_number(), first_class: usize::from(self.is_binary()) }
    }

    /// A score for each class, as a softmax takes them. Of two classes, the first scores 0.
    pub fn class_scores(&self, scores: &[f64]) -> impl Iterator<Item = f64> + Clone {
        let first = if self.is_binary() { &[0.0][..] } else { &[] };
        first.iter().chain(scores).copied()
    }

    /// How far the highest of [`class_scores`](Self::class_scores) is above the lowest.
    pub fn spread(&self, scores: &[f64]) -> f64 {
        let highest = self.class_scores(scores).fold(f64::MIN, f64::max);
        highest - self.class_scores(scores).fold(f64::MAX, f64::min)
    }

    /// Of two classes the positive one begins at `threshold`. Of more, a tie goes to the first.
    #[inline(always)]
    pub fn answer(&self, scores: &[f64], log_probabilities: &[f64], threshold: f64) -> Answer {
        let mut plane = 0;
        for (next, &score) in scores.iter().enumerate().skip(1) {
            plane = if score > scores[plane] { next } else { plane };
        }
        let score = self.link().number(scores[plane]);
        let (class, reported) =
            if self.is_binary() { (usize::from(score >= threshold), 1) } else { (plane, plane) };
        let probability = log_probabilities.get(reported).map(|&log| crate::kernel::exp(log));
        Answer { class, score, probability }
    }
}
