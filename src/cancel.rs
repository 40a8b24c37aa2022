//! Stops work whose result nobody waits for any more.
//!
//! The work is left by unwinding, as rust-analyzer's is. So no function on the way has to pass an error up, and none can
//! turn half of the work into an answer.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static IS_CANCELLED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

#[derive(Debug)]
pub struct Cancelled;

/// Dropping it cancels the work.
pub struct Interest(Arc<AtomicBool>);

/// Runs work for as long as its [`Interest`] lives.
pub struct Cancellable(Arc<AtomicBool>);

pub fn pair() -> (Interest, Cancellable) {
    let is_cancelled = Arc::<AtomicBool>::default();
    (Interest(is_cancelled.clone()), Cancellable(is_cancelled))
}

/// For a further thread that helps with this thread's work.
pub fn current() -> Cancellable {
    Cancellable(IS_CANCELLED.with_borrow(Option::clone).unwrap_or_default())
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Cancellable {
    /// `work` must change nothing that outlives it.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Result<T, Cancelled> {
        IS_CANCELLED.set(Some(self.0.clone()));
        let result = catch_unwind(AssertUnwindSafe(work));
        IS_CANCELLED.set(None);
        result.map_err(|cause| if cause.is::<Cancelled>() { Cancelled } else { resume_unwind(cause) })
    }
}

/// Leaves this thread's work if that is cancelled. Every loop that can run for long must reach a call of it.
#[inline]
pub fn check() {
    if IS_CANCELLED.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))) {
        leave();
    }
}

#[cold]
fn leave() {
    // A second unwinding, begun by a destructor during the first, would abort the process.
    IS_CANCELLED.set(None);
    resume_unwind(Box::new(Cancelled));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn reading_and_planning_end_in_an_error_once_nobody_is_interested() {
        let json = r#"{"now": "2026-01-05T10:00:00Z", "pods": [{"metadata": {"name": "web"}}]}"#;
        let (interest, work) = pair();
        let snapshot = work.run(|| Snapshot::from_json(json)).unwrap().unwrap();
        let plan = work.run(|| crate::plan(&snapshot)).unwrap().unwrap();

        drop(interest);
        assert!(work.run(|| Snapshot::from_json(json)).is_err());
        assert!(work.run(|| crate::plan(&snapshot)).is_err());
        // The thread's next work is not affected.
        assert_eq!(crate::plan(&snapshot).unwrap(), plan);
    }

    #[test]
    fn a_panic_is_not_taken_for_a_cancellation() {
        let (_interest, work) = pair();
        assert!(catch_unwind(|| work.run(|| resume_unwind(Box::new("a bug")))).is_err());
    }
}
