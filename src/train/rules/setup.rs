//! What an algorithm must provide, and what it is given.

use crate::error::{Invalid, Result};
use crate::model::{Link, Planes};
use crate::train::online::Online;
use crate::train::rule::Rule;
use crate::train::trainer::{Average, Plan};
use crate::train::{Dataset, Goal, MemoryBudget, Observer, Positive, Schedule, Settings};

pub trait Parameters: Sized {
    const REGRESSES: bool;
    const IS_SOLVER: bool = false;

    /// Takes its own out of a request's settings.
    fn take(settings: &mut Settings) -> Result<Self, Invalid>;

    fn settings(&self) -> Settings;

    /// Also fills in the defaults that it uses.
    fn plan<'a>(&mut self, setup: Setup<'a, '_>) -> Result<Plan<'a>>;

    fn is_softmax(&self) -> bool {
        false
    }

    fn set_average(&mut self, _average: bool) {}
}

pub struct Setup<'a, 's> {
    pub data: &'a Dataset,
    pub has_raw_features: bool,
    /// Whether the classes make a softmax.
    pub is_softmax: bool,
    /// If the spec gives one.
    pub start: Option<Planes>,
    /// That of the version that it starts from.
    pub start_link: Link,
    pub schedule: &'s mut Schedule,
    pub budget: &'a MemoryBudget,
    pub observer: &'a dyn Observer,
}

impl<'a> Setup<'a, '_> {
    pub(super) fn start_or_zeros(&mut self) -> &mut Planes {
        self.start.get_or_insert_with(|| Planes::zeros(self.data.head.planes(), self.data.widths))
    }

    pub(super) fn take_start(&mut self) -> Planes {
        let zeros = || Planes::zeros(self.data.head.planes(), self.data.widths);
        self.start.take().unwrap_or_else(zeros)
    }

    pub(super) fn online(mut self, rule: impl Rule + 'a, goal: Goal, average: Average) -> Plan<'a> {
        let trainer = Online::new(rule, self.data, self.take_start(), average.is_possible());
        Plan::new(Box::new(trainer), goal, average)
    }

    pub(super) fn mistake_driven(self, rule: impl Rule + 'a, average: Option<bool>) -> Plan<'a> {
        self.online(rule, Goal::NoMistakes, Average::as_asked(average, Average::UnlessConverged))
    }

    /// For a mistake-driven rule whose step is the learning rate times something that the weights'
    /// scale does not affect. From zero the rate only scales the result, so it is applied last,
    /// where its rounding cannot decide a tie.
    pub(super) fn scale_free<R: Rule + 'a>(
        self,
        learning_rate: &mut Option<Positive>,
        average: Option<bool>,
        rule_with_rate: impl FnOnce(f64) -> R,
    ) -> Plan<'a> {
        let rate = learning_rate.get_or_insert(Positive(1.0)).get();
        if self.start.as_ref().is_none_or(Planes::is_zero) {
            Plan { gain: rate, ..self.mistake_driven(rule_with_rate(1.0), average) }
        } else {
            self.mistake_driven(rule_with_rate(rate), average)
        }
    }

    /// R², or 1 if every row is zero, so that the bias can still move.
    pub(super) fn squared_radius(&self) -> f64 {
        if self.data.squared_radius > 0.0 { self.data.squared_radius } else { 1.0 }
    }
}
