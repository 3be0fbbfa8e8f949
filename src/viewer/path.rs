//! A step's Merkle path, from its leaf at the top down to the signed root.

use maud::{Markup, html};

use crate::{
    error::Result,
    html::many,
    log::FolderReader,
    merkle::{self, hash::Hash},
    node::Node,
};

const MIDDLE: usize = 190;
const LEVEL_HEIGHT: usize = 30;

pub(super) fn draw(reader: &FolderReader, node: &Node) -> Result<Markup> {
    let epoch = reader.latest_epoch();
    let tree @ (size, root) = epoch.checkpoint.tree();
    if node.index.0 >= size.0 {
        return Ok(html! {});
    }
    let path = reader.inclusion_path(node.index, size)?;
    let leaf = Hash::leaf(&node.id.0);
    let holds = merkle::check_inclusion(&path, leaf, node.index, tree).is_ok();
    let bottom = 26 + path.len() * LEVEL_HEIGHT;
    Ok(html! {
        h4 { "Merkle path" }
        @if holds {
            p.muted { "Its id and " (many(path.len() as u64, "neighbouring subtree")) " hash to the root of epoch " (epoch.number) "." }
        } @else {
            p.notice.bad role="alert" { "These hashes do not lead to the root. Run " code { "stepseal verify" } "." }
        }
        svg.path viewBox={ "0 0 " (2 * MIDDLE) " " (bottom + 26) } role="img" aria-label="The Merkle path" {
            text.own x=(MIDDLE) y="12" text-anchor="middle" { "@" (node.index) " " (format!("{leaf:.10}")) }
            @for (level, (hash, leaves)) in path.iter().zip(merkle::siblings_of(node.index, size)).enumerate() {
                @let y = 26 + (level + 1) * LEVEL_HEIGHT;
                @let (x, label, side) = if leaves.start < node.index.0 { (MIDDLE - 28, MIDDLE - 37, "end") } else { (MIDDLE + 28, MIDDLE + 37, "start") };
                path d={ "M" (x) " " (y - 16) "L" (MIDDLE) " " (y) } {}
                circle cx=(x) cy=(y - 16) r="3.5" {}
                text.hash x=(label) y=(y - 18) text-anchor=(side) { title { (hash) } (format!("{hash:.10}")) }
                text x=(label) y=(y - 6) text-anchor=(side) { "@" (leaves.start) @if leaves.end - leaves.start > 1 { " to @" (leaves.end - 1) } }
                circle.own cx=(MIDDLE) cy=(y) r="3" {}
            }
            path.own d={ "M" (MIDDLE) " 26V" (bottom) } {}
            circle.own cx=(MIDDLE) cy="26" r="5" {}
            circle.own cx=(MIDDLE) cy=(bottom) r="5" {}
            text.own x=(MIDDLE) y=(bottom + 21) text-anchor="middle" { "root " (format!("{root:.10}")) }
        }
    })
}
