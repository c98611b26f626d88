//! A cluster of threads, which tests halos without MPI.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use stencilc_runtime::cluster::{Cluster, Message};

/// Has a channel to and from each rank. If one panics, its channels close and the others panic too.
struct Rank {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Rank {
    fn receive(&self, rank: usize) -> Vec<u8> {
        self.from.lock().unwrap()[rank].recv().unwrap()
    }
}

impl Cluster for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn exchange(&self, sends: &[Message], receives: &mut [Message], meanwhile: &mut dyn FnMut()) {
        sends
            .iter()
            .for_each(|message| self.to[message.rank].send(message.bytes.clone()).unwrap());
        meanwhile();
        receives
            .iter_mut()
            .for_each(|message| message.bytes.copy_from_slice(&self.receive(message.rank)));
    }

    fn gather(&self, words: &[u64]) -> Vec<u64> {
        self.to.iter().for_each(|to| {
            to.send(words.iter().flat_map(|word| word.to_le_bytes()).collect())
                .unwrap()
        });
        let bytes: Vec<u8> = (0..self.to.len())
            .flat_map(|rank| self.receive(rank))
            .collect();
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word))
            .collect()
    }

    fn merge_bits(&self, words: &mut [u64]) {
        let count = words.len();
        self.gather(words)
            .into_iter()
            .enumerate()
            .for_each(|(index, word)| words[index % count] |= word);
    }
}

pub fn run<R: Send>(ranks: usize, work: impl Fn(Arc<dyn Cluster>) -> R + Sync) -> Vec<R> {
    let mut all: Vec<_> = (0..ranks)
        .map(|rank| Rank {
            rank,
            to: Vec::new(),
            from: Mutex::default(),
        })
        .collect();
    for (sender, receiver) in
        (0..ranks).flat_map(|sender| (0..ranks).map(move |receiver| (sender, receiver)))
    {
        let (to, from) = channel();
        all[sender].to.push(to);
        all[receiver].from.get_mut().unwrap().push(from);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = all
            .into_iter()
            .map(|rank| scope.spawn(|| work(Arc::new(rank))))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}
