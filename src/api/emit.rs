//! Passing the answers to a request on to whoever asked.

use crate::{
    error::Result,
    history::{Query, map_query},
    log::FolderReader,
    node::Node,
};

/// Where the answers to a request go. A callback gets a damage error in place of the answers that were lost, and returns false
/// to stop the request.
pub enum Emit<'a, T> {
    /// A callback that receives each answer.
    Each(&'a mut dyn FnMut(Result<T>) -> bool),
    /// A function that renders an answer on any thread, and a callback that receives what it has rendered, in order.
    Rendered(Render<'a, T>, &'a mut dyn FnMut(Result<Rendered>) -> bool),
}

/// A function that appends an answer to a buffer.
pub type Render<'a, T> = &'a (dyn Fn(&T, &mut Vec<u8>) -> Result<()> + Sync);

/// Some consecutive answers, as a [`Render`] function has written them.
pub struct Rendered {
    /// The answers, end to end.
    pub bytes: Vec<u8>,
    /// The number of answers.
    pub count: u64,
}

impl Rendered {
    fn of<T>(items: &[T], render: Render<'_, T>) -> Result<Self> {
        let mut bytes = Vec::new();
        for (n, item) in items.iter().enumerate() {
            render(item, &mut bytes)?;
            // The first few answers show how much room the rest will need.
            if n == 7 {
                bytes.reserve((bytes.len() * items.len() / 7).min(4 << 20));
            }
        }
        Ok(Self { bytes, count: items.len() as u64 })
    }
}

impl<T> Emit<'_, T> {
    /// Passes on one answer, and returns whether more are wanted. It fails if it is given an error other than damage.
    pub(super) fn send(&mut self, item: Result<T>) -> Result<bool> {
        match self {
            Self::Each(take) => pass_on(item, take),
            Self::Rendered(render, take) => {
                pass_on(item.and_then(|item| Rendered::of(&[item], render)), take)
            }
        }
    }

    pub(super) fn one(self, item: T) -> Result<()> {
        self.all([Ok(item)])
    }

    pub(crate) fn all(mut self, items: impl IntoIterator<Item = Result<T>>) -> Result<()> {
        for item in items {
            if !self.send(item)? {
                break;
            }
        }
        Ok(())
    }
}

impl Emit<'_, Node> {
    /// Passes on the nodes that match a query, as `prepare` leaves them. They are read and rendered on all cores.
    pub(super) fn matches(self, reader: &FolderReader, query: &Query, prepare: fn(&mut Node)) -> Result<()> {
        let prepared = |mut nodes: Vec<Node>| {
            nodes.iter_mut().for_each(prepare);
            nodes
        };
        match self {
            Self::Each(take) => map_query(reader, query, prepared, |nodes| match nodes {
                Ok(nodes) => Ok(nodes.into_iter().all(|node| take(Ok(node)))),
                Err(error) => pass_on(Err(error), take),
            }),
            Self::Rendered(render, take) => {
                let rendered = |nodes| Rendered::of(&prepared(nodes), render);
                map_query(reader, query, rendered, |some| pass_on(some.flatten(), take))
            }
        }
    }
}

fn pass_on<T>(item: Result<T>, take: &mut dyn FnMut(Result<T>) -> bool) -> Result<bool> {
    match item {
        Err(error) if !error.is_damage() => Err(error),
        item => Ok(take(item)),
    }
}
