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

/// Gives every rank the bytes of `root`. Those of the other ranks are ignored.
pub fn broadcast(cluster: &dyn Cluster, root: usize, mut bytes: Vec<u8>) -> Vec<u8> {
    // The others give zeros, so the bitwise or is what the root gives.
    if cluster.rank() != root {
        bytes.clear();
    }
    let mut length = [bytes.len() as u64];
    cluster.merge_bits(&mut length);
    let length = length[0] as usize;

    let mut words = vec![0; length.div_ceil(8)];
    for (index, &byte) in bytes.iter().enumerate() {
        words[index / 8] |= u64::from(byte) << (index % 8 * 8);
    }
    cluster.merge_bits(&mut words);
    let bytes = words.into_iter().flat_map(u64::to_le_bytes);
    bytes.take(length).collect()
}

/// Gives every rank the message of the first that has one. It names that rank, unless that is 0.
pub fn first_failure(cluster: &dyn Cluster, failure: Option<String>) -> Option<String> {
    let has_failed = cluster.gather(&[failure.is_some().into()]);
    let rank = has_failed.iter().position(|&failed| failed == 1)?;
    let bytes = broadcast(cluster, rank, failure.unwrap_or_default().into_bytes());
    let message = String::from_utf8_lossy(&bytes);
    Some(match rank {
        0 => message.into_owned(),
        _ => format!("{message} (on rank {rank})"),
    })
}

/// Adds the other ranks' parts to each total.
pub fn merge_totals(cluster: &dyn Cluster, totals: &mut [Total]) {
    if totals.is_empty() {
        return;
    }
    let words: Vec<u64> = totals.iter().flat_map(Total::to_words).collect();
    let gathered = cluster.gather(&words);
    let (parts, _) = gathered.as_chunks();
    for (rank, parts) in parts.chunks(totals.len()).enumerate() {
        if rank != cluster.rank() {
            for (total, part) in totals.iter_mut().zip(parts) {
                total.merge_words(part);
            }
        }
    }
}
