// Each function fills a container of the standard library, and must be the site of that memory.
use std::collections::{BTreeMap, HashMap};

// black_box is not stable in Rust 1.63.
fn keep<T>(value: T) {
    unsafe { std::arch::asm!("/* {0} */", in(reg) &value) };
    std::mem::forget(value);
}

trait Fill {
    fn fill_up(&self);
}

impl Fill for Vec<u8> {
    #[inline(never)]
    fn fill_up(&self) { keep(vec![1u8; 70000 + self.len()]) }
}

#[inline(never)]
fn orders() { keep((0..20000u64).map(|n| (n, n)).collect::<HashMap<_, _>>()) }
#[inline(never)]
fn prices() { keep((0..5000u64).map(|n| (n, n)).collect::<HashMap<_, _>>()) }
#[inline(never)]
fn shelves() { keep((0..5000u64).map(|n| (n, n)).collect::<BTreeMap<_, _>>()) }
#[inline(never)]
fn labels() { keep("ab".repeat(30000).to_uppercase()) }
#[inline(never)]
fn receipt() { keep(vec!["abcdef"; 20000].join(",")) }

fn main() {
    orders();
    prices();
    shelves();
    labels();
    receipt();
    vec![0u8; std::env::args().count()].fill_up();
    std::thread::spawn(|| keep(vec![1u8; 80000])).join().unwrap();
    std::thread::spawn(|| keep(vec![1u8; 90000])).join().unwrap();
}
