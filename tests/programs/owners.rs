// As owners.cc, with Rust's collections.
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

extern "C" {
    fn mallinfo2() -> Figures;
}

#[repr(C)]
struct Figures([usize; 10]);

struct Session {
    name: String,
    history: Vec<u64>,
}

static SESSIONS: Mutex<Option<HashMap<u64, Box<Session>>>> = Mutex::new(None);
static ORDERED: Mutex<Option<BTreeMap<u64, String>>> = Mutex::new(None);

fn in_use() -> usize {
    let figures = unsafe { mallinfo2() }.0;
    figures[4] + figures[7]
}

fn measure<T>(name: &str, fill: impl FnOnce() -> T) -> T {
    let before = in_use();
    let made = fill();
    println!("{} {}", name, in_use() - before);
    made
}

fn main() {
    let session = |id| Box::new(Session { name: format!("{:200}", id), history: vec![id; 30] });
    *SESSIONS.lock().unwrap() = Some(measure("SESSIONS", || {
        let mut all: HashMap<_, _> = (0..8000).map(|id| (id, session(id))).collect();
        all.retain(|_, session| session.history[0] % 2 == 0 && !session.name.is_empty());
        all
    }));
    *ORDERED.lock().unwrap() = Some(measure("ORDERED", || {
        let mut all = BTreeMap::new();
        (0..5000).for_each(|id| drop(all.insert(id * 7919 % 5003, format!("{:200}", id))));
        all
    }));
    let pages: Vec<_> = measure("main", || (0..5000).map(|_| Arc::new([7u8; 500])).collect());
    println!("end {}", in_use());
    std::io::stdin().read_line(&mut String::new()).unwrap();
    println!("{}", pages.len());
}
