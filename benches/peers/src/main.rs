//! `benches/run` calls these. Each prints its figures, one on each line.

mod chain;
mod commits;
mod pages;
mod proxy;
mod serve;
mod standby;
mod syncs;
mod timing;
mod trees;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match words.iter().map(|word| &**word).collect::<Vec<_>>()[..] {
        ["chain", "append", database, nodes] => chain::append(database, nodes),
        ["chain", "verify", database] => chain::verify(database),
        ["commits"] => commits::measure(),
        ["pages"] => pages::measure(),
        ["proxy"] => proxy::measure(),
        ["serve"] => serve::measure(),
        ["standby"] => standby::measure(),
        ["trees"] => trees::measure(),
        _ => {
            panic!(
                "give commits, pages, proxy, serve, standby, trees, chain append DATABASE NODES, or chain verify DATABASE"
            )
        }
    }
}
