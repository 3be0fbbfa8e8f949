//! Laying out a causal graph in rows, as git does: a line runs from a node down to its last child.

use foldhash::HashMap;

use crate::node::NodeId;

/// The maximum number of lines side by side. A node beyond it is not joined to its children, because the drawing could
/// otherwise be as wide as it is long.
const MAX_TRACKS: usize = 24;

/// A column of the drawing: the number of a lane, and a position within that lane.
pub(crate) type Track = (usize, usize);

/// One row of a graph drawing: a node's column, and the lines that pass through the row or end in it.
pub(crate) struct Row {
    pub own: Track,
    /// Whether a line runs down from this row's node to its children.
    #[cfg(feature = "html")]
    pub goes_on: bool,
    /// The lines that enter the row from above.
    pub lines: Vec<Line>,
}

pub(crate) struct Line {
    pub track: Track,
    pub is_parent: bool,
    pub ends: bool,
}

/// Returns a row for each node. The nodes must be oldest first, each with its lane, id and parents. A lane has room for
/// `max_lines` lines.
pub(crate) fn lay_out(nodes: &[(usize, &NodeId, &[NodeId])], max_lines: usize) -> Vec<Row> {
    let last_child: HashMap<_, _> = (0..)
        .zip(nodes)
        .flat_map(|(row, (.., parents))| parents.iter().map(move |parent| (parent, row)))
        .collect();
    let mut open: Vec<(Track, &NodeId)> = Vec::new();
    let lay = |(row, &(lane, id, parents)): (usize, &(usize, _, &[NodeId]))| {
        let line = |&(track, node): &(Track, &NodeId)| Line {
            track,
            is_parent: parents.contains(node),
            ends: last_child[node] == row,
        };
        let lines: Vec<_> = open.iter().map(line).collect();
        open.retain(|(_, node)| last_child[node] != row);
        let ending =
            lines.iter().filter(|line| line.ends && line.track.0 == lane).map(|line| line.track).min();
        let free =
            || (0..).map(|place| (lane, place)).find(|&track| lines.iter().all(|line| line.track != track));
        let own = ending.or_else(free).unwrap_or_default();
        let goes_on = own.1 < max_lines && last_child.contains_key(id);
        open.extend(goes_on.then_some((own, id)));
        Row {
            own,
            #[cfg(feature = "html")]
            goes_on,
            lines,
        }
    };
    nodes.iter().enumerate().map(lay).collect()
}

/// Returns a text graph in the style of git's, as one row of box-drawing characters for each node. The nodes must be
/// oldest first, each given as its id and its parents' ids.
pub fn lanes(nodes: &[(NodeId, Vec<NodeId>)]) -> Vec<String> {
    let nodes: Vec<_> = nodes.iter().map(|(id, parents)| (0, id, &parents[..])).collect();
    let rows = lay_out(&nodes, MAX_TRACKS);
    let width = rows.iter().map(|row| row.own.1 + 1).max().unwrap_or(0);
    rows.iter().map(|row| row.glyphs(width)).collect()
}

impl Row {
    fn glyphs(&self, width: usize) -> String {
        let own = self.own.1;
        let joined = self.lines.iter().filter(|line| line.is_parent).map(|line| line.track.1);
        let (left, right) =
            joined.fold((own, own), |(left, right), place| (left.min(place), right.max(place)));
        let cell = |place: usize| {
            let side = usize::from(place > left) + usize::from(place == right);
            let glyph = match self.lines.iter().find(|line| line.track.1 == place) {
                _ if place == own => '●',
                Some(line) if line.ends => ['╰', '┴', '╯'][side],
                Some(line) if line.is_parent => ['├', '┼', '┤'][side],
                Some(_) => '│',
                None if (left..right).contains(&place) => '─',
                None => ' ',
            };
            [glyph, if (left..right).contains(&place) { '─' } else { ' ' }]
        };
        (0..width).flat_map(cell).collect()
    }
}
