struct Counter(u64);

impl Counter {
    fn add(&mut self, value: u64) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(value);
    }
}

fn main() {
    let mut counter = Counter(0);
    (0..std::env::args().count() as u64).filter(|n| n % 3 != 1).for_each(|n| counter.add(n));
    println!("{}", counter.0);
}
