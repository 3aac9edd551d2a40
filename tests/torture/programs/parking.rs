// parking mutex|rwlock|condvar: threads take turns at one of parking_lot's locks, or wait for a
// condition that never comes. Prints how long they waited in all.
use parking_lot::{const_mutex, const_rwlock, Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

static LEDGER: Mutex<u64> = const_mutex(0);
static PRICES: RwLock<u64> = const_rwlock(0);
static WORK: Condvar = Condvar::new();
const HOLD: Duration = Duration::from_millis(2);

fn post() -> Duration {
    let started = Instant::now();
    let _guard = LEDGER.lock();
    let waited = started.elapsed();
    sleep(HOLD);
    waited
}

fn reprice() -> Duration {
    let started = Instant::now();
    let _guard = PRICES.write();
    let waited = started.elapsed();
    sleep(HOLD);
    waited
}

fn await_work() -> Duration {
    WORK.wait_for(&mut LEDGER.lock(), HOLD);
    HOLD
}

fn main() {
    let step: fn() -> Duration = match std::env::args().nth(1).unwrap().as_str() {
        "mutex" => post,
        "rwlock" => reprice,
        _ => await_work,
    };
    let turns = move || (0..50).map(|_| step()).sum::<Duration>();
    let threads: Vec<_> = (0..4).map(|_| spawn(turns)).collect();
    let waited: Duration = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    println!("{}", waited.as_nanos());
}
