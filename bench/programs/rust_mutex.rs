// rust_mutex THREADS INSIDE OUTSIDE MS: threads take turns at the standard library's Mutex, with so
// many steps of work inside and outside it. Prints the turns that they took in a second.
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::{Duration, Instant};

static TURNS: Mutex<u64> = Mutex::new(0);
static STOPPING: AtomicBool = AtomicBool::new(false);

fn work(steps: u64) {
    let mut sum: u64 = 0;
    for step in 0..steps {
        // Volatile, so that the compiler keeps each step.
        unsafe { std::ptr::write_volatile(&mut sum, std::ptr::read_volatile(&sum) ^ step) };
    }
}

fn take_turns(inside: u64, outside: u64) {
    while !STOPPING.load(Relaxed) {
        let mut turns = TURNS.lock().unwrap();
        *turns += 1;
        work(inside);
        drop(turns);
        work(outside);
    }
}

fn main() {
    let given: Vec<u64> = std::env::args().skip(1).map(|word| word.parse().unwrap()).collect();
    let started: Instant = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..given[0] {
            scope.spawn(|| take_turns(given[1], given[2]));
        }
        std::thread::sleep(Duration::from_millis(given[3]));
        STOPPING.store(true, Relaxed);
    });
    let turns: u64 = *TURNS.lock().unwrap();
    println!("{{\"per_second\": {}}}", turns as f64 / started.elapsed().as_secs_f64());
}
