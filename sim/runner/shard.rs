//! Splits work among machines.

use std::str::FromStr;

/// Shard `I` of `N`, written `I/N` and counted from 1. The default selects every item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl Shard {
    /// Whether the item at the zero-based `index` belongs to this shard. Round-robin assignment spreads adjacent slow
    /// items.
    pub fn contains(self, index: usize) -> bool {
        index % self.count == self.number - 1
    }

    /// Returns the maximum number of `items` that belong to this shard.
    pub fn estimate_item_count(self, items: u64) -> u64 {
        items.div_ceil(self.count as u64)
    }

    pub fn select<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().enumerate().filter(move |(index, _)| self.contains(*index)).map(|(_, item)| item)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(number, count)| Some(Self { number: number.parse().ok()?, count: count.parse().ok()? }))
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("expected I/N with I from 1 to N, such as 2/4")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_partition_the_items() {
        let items = |shard: &str| shard.parse::<Shard>().unwrap().select(0..7).collect::<Vec<_>>();
        assert_eq!([items("1/3"), items("2/3"), items("3/3")], [vec![0, 3, 6], vec![1, 4], vec![2, 5]]);
    }

    #[test]
    fn rejects_an_invalid_shard() {
        for text in ["0/2", "3/2", "1/0", "1", "a/b", "-1/2"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
