// Exits with 0 if a panic drops a guard and is then caught.
use std::sync::atomic::{AtomicBool, Ordering};

static DROPPED: AtomicBool = AtomicBool::new(false);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.store(true, Ordering::SeqCst);
    }
}

fn main() {
    let result = std::panic::catch_unwind(|| {
        let _guard = Guard;
        std::panic::resume_unwind(Box::new(1));
    });
    assert!(result.is_err() && DROPPED.load(Ordering::SeqCst));
}
