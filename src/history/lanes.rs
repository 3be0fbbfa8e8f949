//! The lines that `log --graph` draws beside its nodes.

use foldhash::HashMap;

use crate::NodeId;

/// Beyond this, a node's children are not joined to it. The drawing could otherwise be as wide as it is long.
const MOST_LANES: usize = 24;

/// One row for each node, given oldest first with its parents. A line runs from a node down to its last child.
pub fn lanes(nodes: &[(NodeId, Vec<NodeId>)]) -> Vec<String> {
    let last_child: HashMap<_, _> = nodes
        .iter()
        .enumerate()
        .flat_map(|(row, (_, parents))| parents.iter().map(move |parent| (parent, row)))
        .collect();
    let mut lanes: Vec<Option<&NodeId>> = Vec::new();
    let mut rows = Vec::with_capacity(nodes.len());
    for (row, (id, parents)) in nodes.iter().enumerate() {
        let sources: Vec<_> =
            (0..lanes.len()).filter(|&lane| lanes[lane].is_some_and(|node| parents.contains(node))).collect();
        let ending: Vec<_> = sources
            .iter()
            .copied()
            .filter(|&lane| lanes[lane].is_some_and(|node| last_child[node] == row))
            .collect();
        let own =
            ending.first().copied().or_else(|| lanes.iter().position(Option::is_none)).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(own + 1), None);

        let (left, right) =
            sources.iter().fold((own, own), |(left, right), &lane| (left.min(lane), right.max(lane)));
        let cell = |lane: usize| {
            let side = usize::from(lane > left) + usize::from(lane == right);
            let glyph = match lanes[lane] {
                _ if lane == own => '●',
                Some(_) if ending.contains(&lane) => ['╰', '┴', '╯'][side],
                Some(_) if sources.contains(&lane) => ['├', '┼', '┤'][side],
                Some(_) => '│',
                None if (left..right).contains(&lane) => '─',
                None => ' ',
            };
            [glyph, if (left..right).contains(&lane) { '─' } else { ' ' }]
        };
        rows.push((0..lanes.len()).flat_map(cell).collect());

        ending.iter().for_each(|&lane| lanes[lane] = None);
        lanes[own] = (own < MOST_LANES && last_child.contains_key(id)).then_some(id);
        lanes.truncate(lanes.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    }
    let width = rows.iter().map(|row: &String| row.chars().count()).max().unwrap_or(0);
    rows.into_iter().map(|row| format!("{row:width$}")).collect()
}
