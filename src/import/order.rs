//! Putting parents before their children, in files that do not.

/// Returns the items `0..count` in order, except that each item comes after the items that it needs. In a cycle, the
/// item that was reached last comes first.
pub(super) fn after_needs<I: Iterator<Item = usize>>(count: usize, needs: impl Fn(usize) -> I) -> Vec<usize> {
    let mut order = Vec::with_capacity(count);
    let mut is_reached = vec![false; count];
    let mut path = Vec::new();
    let mut starts = 0..count;
    loop {
        let next = match path.last_mut() {
            Some((_, left)) => I::next(left),
            None => starts.next(),
        };
        match next {
            Some(item) if !std::mem::replace(&mut is_reached[item], true) => path.push((item, needs(item))),
            Some(_) => {}
            None => match path.pop() {
                Some((item, _)) => order.push(item),
                None => return order,
            },
        }
    }
}
