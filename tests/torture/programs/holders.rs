// One function holds a Mutex for 30 ms and another for 10 ms, in turn, while clients queue.
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::thread::{scope, sleep};
use std::time::Duration;

#[inline(never)]
fn slow_holder(books: &Mutex<u64>) {
    let _guard = books.lock().unwrap();
    sleep(Duration::from_millis(30));
}

#[inline(never)]
fn quick_holder(books: &Mutex<u64>) {
    let _guard = books.lock().unwrap();
    sleep(Duration::from_millis(10));
}

fn main() {
    let books = Mutex::new(0);
    let closing = AtomicBool::new(false);
    scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                while !closing.load(Relaxed) {
                    *books.lock().unwrap() += 1;
                    sleep(Duration::from_micros(100));
                }
            });
        }
        for _ in 0..30 {
            slow_holder(&books);
            sleep(Duration::from_millis(5));
            quick_holder(&books);
            sleep(Duration::from_millis(5));
        }
        closing.store(true, Relaxed);
    });
}
