//! The processes of a cluster, over any transport.

use stencilc_compiler::total::Total;

/// Bytes for another rank, or room for bytes from one.
pub struct Message {
    pub rank: usize,
    pub bytes: Vec<u8>,
}

/// The other processes. Only the thread that runs a state calls this, and all ranks make the same calls in order.
pub trait Cluster: Send + Sync + std::panic::RefUnwindSafe {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Sends and receives at most one message for each other rank, and runs `meanwhile` while they are on their way.
    fn exchange(&self, sends: &[Message], receives: &mut [Message], meanwhile: &mut dyn FnMut());

    /// Every rank's words, in the order of the ranks. All give the same number.
    fn gather(&self, words: &[u64]) -> Vec<u64>;

    /// Replaces each word with its bitwise or over all ranks.
    fn merge_bits(&self, words: &mut [u64]);
}

/// Whether each flag is set on any rank. Without a cluster there is only this one.
pub fn on_any_rank<const N: usize>(cluster: Option<&dyn Cluster>, flags: [bool; N]) -> [bool; N] {
    let mut words = flags.map(u64::from);
    if let Some(cluster) = cluster {
        cluster.merge_bits(&mut words);
    }
    words.map(|word| word != 0)
}

/// Gives every rank the bytes of `root`.
pub fn broadcast(cluster: &dyn Cluster, root: usize, bytes: Vec<u8>) -> Vec<u8> {
    let own = if cluster.rank() == root {
        bytes
    } else {
        Vec::new()
    };
    let mut length = [own.len() as u64];
    cluster.merge_bits(&mut length);
    let mut words = vec![0; length[0].div_ceil(8) as usize];
    own.iter()
        .enumerate()
        .for_each(|(at, &byte)| words[at / 8] |= u64::from(byte) << (at % 8 * 8));
    cluster.merge_bits(&mut words);
    words
        .into_iter()
        .flat_map(u64::to_le_bytes)
        .take(length[0] as usize)
        .collect()
}

/// Gives every rank the message of the first that has one. It names that rank, unless that is 0.
pub fn first_failure(cluster: &dyn Cluster, own: Option<String>) -> Option<String> {
    let rank = cluster
        .gather(&[own.is_some().into()])
        .iter()
        .position(|&failed| failed == 1)?;
    let bytes = broadcast(cluster, rank, own.unwrap_or_default().into_bytes());
    let message = String::from_utf8_lossy(&bytes);
    Some(if rank == 0 {
        message.into_owned()
    } else {
        format!("{message} (on rank {rank})")
    })
}

/// Adds the other ranks' parts to each total.
pub fn merge_totals(cluster: &dyn Cluster, totals: &mut [Total]) {
    if totals.is_empty() {
        return;
    }
    let all = cluster.gather(&totals.iter().flat_map(Total::to_words).collect::<Vec<_>>());
    let ranks = all.as_chunks().0.chunks(totals.len()).enumerate();
    for (_, theirs) in ranks.filter(|&(rank, _)| rank != cluster.rank()) {
        totals
            .iter_mut()
            .zip(theirs)
            .for_each(|(total, words)| total.merge_words(words));
    }
}
