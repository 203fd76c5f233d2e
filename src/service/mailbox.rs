//! A value that is changed only by the tasks that are posted to it, one at a time and in order.
//!
//! It has a thread only while it has tasks, and those who wait for one need none.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;

type Task<T> = Box<dyn FnOnce(&mut T) + Send>;

#[derive(Clone, Copy)]
pub enum Place {
    First,
    Last,
}

pub struct Mailbox<T> {
    runtime: Handle,
    inbox: Mutex<Inbox<T>>,
}

struct Inbox<T> {
    tasks: VecDeque<Task<T>>,
    /// `None` while a thread has it.
    value: Option<T>,
}

impl<T: Send + 'static> Mailbox<T> {
    pub fn new(value: T, runtime: Handle) -> Arc<Self> {
        let inbox = Mutex::new(Inbox { tasks: VecDeque::new(), value: Some(value) });
        Arc::new(Self { runtime, inbox })
    }

    pub fn post(self: &Arc<Self>, place: Place, task: impl FnOnce(&mut T) + Send + 'static) {
        let mut inbox = self.inbox.lock();
        match place {
            Place::First => inbox.tasks.push_front(Box::new(task)),
            Place::Last => inbox.tasks.push_back(Box::new(task)),
        }
        let Some(value) = inbox.value.take() else { return };
        drop(inbox);
        let mailbox = self.clone();
        self.runtime.spawn_blocking(move || mailbox.run_tasks(value));
    }

    /// Runs a brief task on this thread, unless there are others.
    pub fn if_idle<R>(&self, task: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.inbox.lock().value.as_mut().map(task)
    }

    fn run_tasks(&self, mut value: T) {
        loop {
            let mut inbox = self.inbox.lock();
            let Some(task) = inbox.tasks.pop_front() else {
                inbox.value = Some(value);
                return;
            };
            drop(inbox);
            // A panic fails its own task, and must not strand the later ones.
            catch_unwind(AssertUnwindSafe(|| task(&mut value))).ok();
        }
    }
}

#[test]
fn tasks_run_in_order_also_after_a_panic() {
    use std::sync::mpsc::channel;
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mailbox = Mailbox::new(Vec::new(), runtime.handle().clone());
    let ((begin, begun), (release, released), (finish, finished)) =
        (channel(), channel(), channel());

    mailbox.post(Place::Last, move |_| {
        begin.send(()).unwrap();
        released.recv().unwrap()
    });
    begun.recv().unwrap();
    assert_eq!(mailbox.if_idle(|_| ()), None);
    mailbox.post(Place::Last, |log| log.push("second"));
    mailbox.post(Place::Last, |_| panic!("on purpose"));
    mailbox.post(Place::Last, move |log| finish.send(log.clone()).unwrap());
    mailbox.post(Place::First, |log| log.push("first"));
    release.send(()).unwrap();

    assert_eq!(finished.recv().unwrap(), ["first", "second"]);
}
