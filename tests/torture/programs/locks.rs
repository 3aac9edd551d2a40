// locks mutex|rwlock|channel|pool|hang: threads take turns at a lock, and print how long they waited
// in all; or one waits for messages; or several do, and share the receiver; or one locks twice.
use std::sync::{mpsc, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

static LEDGER: Mutex<u64> = Mutex::new(0);
static PRICES: RwLock<u64> = RwLock::new(0);
const HOLD: Duration = Duration::from_millis(2);

fn post() -> Duration {
    let started = Instant::now();
    let _guard = LEDGER.lock().unwrap();
    let waited = started.elapsed();
    sleep(HOLD);
    waited
}

fn reprice() -> Duration {
    let started = Instant::now();
    let _guard = PRICES.write().unwrap();
    let waited = started.elapsed();
    sleep(HOLD);
    waited
}

fn main() {
    let mode = std::env::args().nth(1).unwrap();
    if mode == "hang" {
        let poster = spawn(|| {
            let _guard = LEDGER.lock().unwrap();
            println!("ready");
            post()
        });
        poster.join().unwrap();
    }
    if mode == "channel" {
        let (sender, receiver) = mpsc::channel();
        let reader = spawn(move || receiver.iter().count());
        for _ in 0..50 {
            sleep(HOLD);
            sender.send(()).unwrap();
        }
        drop(sender);
        println!("{}", reader.join().unwrap());
        return;
    }
    if mode == "pool" {
        let (sender, receiver) = mpsc::channel();
        let receiver = Mutex::new(receiver);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| while receiver.lock().unwrap().recv().is_ok() {});
            }
            for _ in 0..50 {
                sleep(HOLD);
                sender.send(()).unwrap();
            }
            drop(sender);
        });
        return;
    }
    let step: fn() -> Duration = if mode == "mutex" { post } else { reprice };
    let turns = move || (0..50).map(|_| (step(), sleep(HOLD / 4)).0).sum::<Duration>();
    let threads: Vec<_> = (0..4).map(|_| spawn(turns)).collect();
    let waited: Duration = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    println!("{}", waited.as_nanos());
}
