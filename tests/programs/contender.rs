// One thread keeps another waiting for 300 ms, while a third idles on a channel.
use std::sync::{mpsc, Arc, Barrier, Mutex};
use std::{thread, time::Duration};

#[inline(never)]
fn hog(table: &Mutex<u32>, is_held: &Barrier) -> u32 {
    let guard = table.lock().unwrap();
    is_held.wait();
    thread::sleep(Duration::from_millis(300));
    *guard
}

#[inline(never)]
fn look_up(table: &Mutex<u32>) -> u32 {
    *table.lock().unwrap()
}

fn main() {
    let shared = Arc::new((Mutex::new(1), Barrier::new(2)));
    let (sender, receiver) = mpsc::channel::<u32>();
    let idler = thread::spawn(move || receiver.recv().unwrap());
    let theirs = shared.clone();
    let holder = thread::spawn(move || hog(&theirs.0, &theirs.1));
    shared.1.wait();
    sender.send(look_up(&shared.0)).unwrap();
    println!("{}", idler.join().unwrap() + holder.join().unwrap());
}
