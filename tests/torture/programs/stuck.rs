// stuck MODE: a second read lock behind a writer, a slow reader that looks like it, two mutexes,
// or an idle pool.
use std::sync::{Arc, Barrier, Mutex, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

fn start(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(work).unwrap()
}

fn main() {
    let mode = std::env::args().nth(1).unwrap();
    let both = Arc::new(Barrier::new(2));
    println!("ready");
    start("bystander", || thread::sleep(Duration::MAX));
    if mode == "mutexes" {
        let locks = [Arc::new(Mutex::new(0)), Arc::new(Mutex::new(0))];
        let threads = [("debit", 0), ("credit", 1)].map(|(name, first)| {
            let (from, to, both) = (locks[first].clone(), locks[1 - first].clone(), both.clone());
            start(name, move || {
                let mut held = from.lock().unwrap();
                both.wait();
                *held += *to.lock().unwrap();
            })
        });
        return threads.into_iter().for_each(|thread| thread.join().unwrap());
    }
    if mode == "pool" {
        let (_jobs, queue) = std::sync::mpsc::channel::<u32>();
        let queue = Arc::new(Mutex::new(queue));
        for queue in [queue.clone(), queue.clone(), queue] {
            start("worker", move || while queue.lock().unwrap().recv().is_ok() {});
        }
        return thread::sleep(Duration::MAX);
    }
    let table = Arc::new(RwLock::new(0));
    let (slow, written, met) = (table.clone(), table.clone(), both.clone());
    let _outer = (mode == "twice").then(|| table.read().unwrap());
    if mode == "slow" {
        start("slow", move || {
            let _held = slow.read().unwrap();
            met.wait();
            thread::sleep(Duration::MAX);
        });
        both.wait();
    }
    start("writer", move || *written.write().unwrap() += 1);
    while table.try_read().is_ok() {
        thread::sleep(Duration::from_millis(1));
    }
    println!("{}", *table.read().unwrap());
}
