//! Shares out a server's memory among calls, models and jobs, so that none can shut out the others.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Limits;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// A message that is being read or worked on.
    Request,
    /// One that a client has yet to read.
    Reply,
    Model,
    /// A state that has been left behind by Learn, and that a stream still reads.
    PinnedModel,
    /// What a job cannot do without, such as its copies of the weights.
    Job,
    /// Encoded rows, which a job can also stream from disk.
    JobRows,
}

pub struct Memory {
    limits: Limits,
    usage: Mutex<Usage>,
}

/// Bytes in use, by purpose.
#[derive(Clone, Copy, Default)]
pub struct Usage([usize; 6]);

impl Usage {
    pub fn of(&self, purpose: Purpose) -> usize {
        self.0[purpose as usize]
    }

    pub fn calls(&self) -> usize {
        self.of(Purpose::Request) + self.of(Purpose::Reply)
    }

    pub fn models(&self) -> usize {
        self.of(Purpose::Model) + self.of(Purpose::PinnedModel)
    }

    pub fn jobs(&self) -> usize {
        self.of(Purpose::Job) + self.of(Purpose::JobRows)
    }
}

impl Memory {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, usage: Mutex::default() })
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    /// The most that jobs may hold together. It leaves room to load a model.
    pub fn most_for_jobs(&self) -> usize {
        self.limits.memory.most() / 4 * 3
    }

    /// The most that models and jobs may hold together. The rest is always there for calls.
    pub fn most_for_models(&self) -> usize {
        self.limits.memory.most() / 8 * 7
    }

    /// An empty share, which can then grow.
    pub fn share(self: &Arc<Self>, purpose: Purpose) -> Share {
        Share { memory: self.clone(), purpose, bytes: 0 }
    }

    pub fn take(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Result<Share> {
        let mut share = self.share(purpose);
        share.grow_to(bytes)?;
        Ok(share)
    }

    /// Checks that so much could be taken now.
    pub fn check_room(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Result<()> {
        self.take(purpose, bytes).map(drop)
    }

    /// Whether a purpose may grow until the usage is this.
    fn check(&self, purpose: Purpose, usage: &Usage) -> Result<()> {
        let Limits { in_flight, memory, model_memory, .. } = self.limits;
        let held = usage.models() + usage.jobs();
        let has_room = held <= self.most_for_models() && held + usage.calls() <= memory.most();
        let room_for_calls = memory.most() - held.min(self.most_for_models());
        // A client that reads nothing must leave room for the requests of others.
        let claimed_by_calls = match purpose {
            Purpose::Reply => usage.calls().max(2 * usage.of(Purpose::Reply)),
            _ => usage.calls(),
        };
        let fits = match purpose {
            Purpose::Request | Purpose::Reply if claimed_by_calls > in_flight.most() => {
                return Err(in_flight.shortage());
            }
            Purpose::PinnedModel if usage.of(purpose) > model_memory.most() => {
                return Err(model_memory.shortage());
            }
            Purpose::Request | Purpose::Reply => claimed_by_calls <= room_for_calls,
            Purpose::Model | Purpose::PinnedModel => has_room,
            Purpose::Job => has_room && usage.jobs() <= self.most_for_jobs(),
            Purpose::JobRows => held + usage.calls() <= memory.most() / 2,
        };
        if fits { Ok(()) } else { Err(memory.shortage()) }
    }
}

/// Dropping it gives the memory back.
pub struct Share {
    memory: Arc<Memory>,
    purpose: Purpose,
    bytes: usize,
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// It stays as it is if it has that much, or if it is refused.
    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let mut usage = self.memory.usage.lock();
        let mut grown = *usage;
        grown.0[self.purpose as usize] += bytes - self.bytes;
        self.memory.check(self.purpose, &grown)?;
        *usage = grown;
        self.bytes = bytes;
        Ok(())
    }

    pub fn grow_by(&mut self, more: usize) -> Result<()> {
        self.grow_to(self.bytes + more)
    }

    /// Counts memory that is in use already, and so cannot be refused.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            let used = &mut self.memory.usage.lock().0[self.purpose as usize];
            *used = *used + bytes - self.bytes;
            self.bytes = bytes;
        }
    }

    pub fn relabel(&mut self, purpose: Purpose) {
        if purpose != self.purpose {
            let mut usage = self.memory.usage.lock();
            usage.0[self.purpose as usize] -= self.bytes;
            usage.0[purpose as usize] += self.bytes;
            self.purpose = purpose;
        }
    }

    /// Another of the same size, for a copy that cannot be refused.
    pub fn duplicate(&self, purpose: Purpose) -> Self {
        let mut share = self.memory.share(purpose);
        share.set(self.bytes);
        share
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[test]
fn jobs_and_models_leave_room_for_each_other_and_for_calls() {
    let mut limits = Limits::FIXED;
    limits.set("memory", 800).unwrap();
    let memory = Memory::new(limits);

    assert!(memory.take(Purpose::JobRows, 401).is_err());
    assert!(memory.take(Purpose::Job, 601).is_err());
    let job = memory.take(Purpose::Job, 600).unwrap();
    assert!(memory.take(Purpose::Model, 101).is_err());
    let mut model = memory.take(Purpose::Model, 100).unwrap();
    model.set(5000);
    assert!(memory.take(Purpose::Reply, 51).is_err());
    let reply = memory.take(Purpose::Reply, 50).unwrap();
    assert!(memory.take(Purpose::Request, 51).is_err());
    assert!(memory.take(Purpose::Request, 50).is_ok());

    drop((job, model, reply));
    assert!(memory.take(Purpose::Request, 800).is_ok());
}
