//! Writes arrays to a Zarr store of version 2, beside those that it has already.
//!
//! Each array is a folder. New ones are filled outside the store, and then moved into it.
//!
//! Invariant: the metadata of a growing store counts a frame only once all its chunks are there.

mod chunks;
mod existing;
mod names;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

pub use self::chunks::Chunks;
use self::chunks::chunk_shape;
pub(super) use self::existing::contents;
use self::existing::{is_a_group, read_json};
use self::names::{
    ALL_METADATA, ARRAY, ATTRIBUTES, DIMENSIONS, GROUP, INDEX_TYPE, TIMES_IN_A_CHUNK,
};
use super::arrangement::Contents;
use super::history::History;
use super::labels::ArrayDescription;
use crate::atomic::{self, StagedFolder, Survives};
use crate::refusal::other_frames;

pub(super) struct Writer {
    path: PathBuf,
    arrays: Vec<ArrayDescription>,
    /// For a series, the array that has the steps of the frames, and those steps.
    series: Option<(String, Vec<u64>)>,
    /// The frames that the metadata counts.
    counted: usize,
    /// Until the new arrays are in the store.
    staged: Option<StagedStore>,
}

struct StagedStore {
    folder: StagedFolder,
    /// The arrays in it.
    entries: Vec<String>,
    /// Those of the store that go.
    removed: Vec<String>,
}

fn description(dtype: &str, shape: &[usize], chunks: &[usize]) -> Value {
    json!({
        "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "order": "C",
        "compressor": null, "filters": null, "fill_value": null,
    })
}

/// With `frames`, the array has one more axis first.
fn description_of(array: &ArrayDescription, frames: Option<usize>) -> Value {
    let mut shape = array.shape.clone();
    let mut chunks = chunk_shape(&array.shape);
    if let Some(frames) = frames {
        shape.insert(0, frames);
        chunks.insert(0, 1);
    }
    description(array.descr(), &shape, &chunks)
}

fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    atomic::replace(path, Survives::Kill, |file| file.write_all(bytes))
}

fn put_json(path: &Path, value: &Value) -> io::Result<()> {
    put(path, format!("{value:#}\n").as_bytes())
}

fn put_indices(path: &Path, indices: &[u64]) -> io::Result<()> {
    put(
        path,
        &indices
            .iter()
            .flat_map(|index| index.to_le_bytes())
            .collect::<Vec<u8>>(),
    )
}

/// Brings the copy of the metadata up to date with these arrays, which may be gone. A store that has none gets none.
fn consolidate(store: &Path, changed: &[String]) -> io::Result<()> {
    let Some(mut all) = read_json(&store.join(ALL_METADATA)) else {
        return Ok(());
    };
    let Some(files) = all.get_mut("metadata").and_then(Value::as_object_mut) else {
        return Ok(());
    };
    for array in changed {
        for file in [ARRAY, ATTRIBUTES] {
            let key = format!("{array}/{file}");
            match read_json(&store.join(&key)) {
                Some(value) => files.insert(key, value),
                None => files.shift_remove(&key),
            };
        }
    }
    put_json(&store.join(ALL_METADATA), &all)
}

fn names_of(arrays: &[ArrayDescription]) -> Vec<String> {
    arrays.iter().map(|array| array.labels.variable()).collect()
}

impl Writer {
    pub fn whole(path: &Path, arrays: &[ArrayDescription]) -> io::Result<Writer> {
        Writer::anew(path, arrays, &contents(path, &names_of(arrays))?, false)
    }

    /// Also tells whether its frames are to replace earlier results.
    pub fn series(
        path: &Path,
        arrays: &[ArrayDescription],
        history: History,
    ) -> io::Result<(Writer, bool)> {
        let names = names_of(arrays);
        let contents = contents(path, &names)?;
        if history != History::None && names.iter().any(|name| contents.has_series(name)) {
            return Writer::going_on(path, arrays, &contents, history);
        }
        let replaces_results = names.iter().any(|name| contents.array(name).is_some());
        Ok((
            Writer::anew(path, arrays, &contents, true)?,
            replaces_results,
        ))
    }

    fn anew(
        path: &Path,
        arrays: &[ArrayDescription],
        contents: &Contents,
        is_series: bool,
    ) -> io::Result<Writer> {
        let arrangement = contents.arrange(arrays, is_series)?;
        let folder = StagedFolder::new(path)?;
        let mut entries = Vec::new();
        let mut declare = |name: &str, description: Value, dimensions: &[String]| {
            entries.push(name.to_owned());
            put_json(&folder.path().join(name).join(ARRAY), &description)?;
            put_json(
                &folder.path().join(name).join(ATTRIBUTES),
                &json!({ DIMENSIONS: dimensions }),
            )
        };
        for added in &arrangement.added {
            let size = added.coordinates.len();
            // That length of a chunk is how a dimension that grows is known.
            let chunk = if added.grows {
                TIMES_IN_A_CHUNK
            } else {
                size.max(1) + usize::from(size == TIMES_IN_A_CHUNK)
            };
            declare(
                &added.name,
                description(INDEX_TYPE, &[size], &[chunk]),
                std::slice::from_ref(&added.name),
            )?;
            if size > 0 {
                let mut indices = added.coordinates.clone();
                indices.resize(chunk, 0);
                put_indices(&folder.path().join(&added.name).join("0"), &indices)?;
            }
        }
        for (array, dimensions) in arrays.iter().zip(&arrangement.dimensions) {
            declare(
                &array.labels.variable(),
                description_of(array, is_series.then_some(0)),
                dimensions,
            )?;
        }
        Ok(Writer {
            path: std::path::absolute(path)?,
            arrays: arrays.to_vec(),
            series: is_series.then(|| (arrangement.dimensions[0][0].clone(), Vec::new())),
            counted: 0,
            staged: Some(StagedStore {
                folder,
                entries,
                removed: arrangement.removed,
            }),
        })
    }

    fn going_on(
        path: &Path,
        arrays: &[ArrayDescription],
        contents: &Contents,
        history: History,
    ) -> io::Result<(Writer, bool)> {
        let (time, times) = contents.series_of(arrays)?;
        for array in arrays {
            let found = read_json(&path.join(array.labels.variable()).join(ARRAY))
                .ok_or_else(other_frames)?;
            let frames = found["shape"][0].as_u64().unwrap_or(0) as usize;
            if frames < times.len() || found != description_of(array, Some(frames)) {
                return Err(other_frames());
            }
        }
        let kept = history.kept_of(times)?;
        let mut writer = Writer {
            path: std::path::absolute(path)?,
            arrays: arrays.to_vec(),
            series: Some((time.to_owned(), times[..kept.count].to_vec())),
            counted: times.len(),
            staged: None,
        };
        if kept.others_are_results {
            writer.stage_first_frames(time, kept.count)?;
        }
        Ok((writer, kept.others_are_results))
    }

    /// Goes on in a copy of the series that has only so many of its frames.
    fn stage_first_frames(&mut self, time: &str, count: usize) -> io::Result<()> {
        let folder = StagedFolder::new(&self.path)?;
        let mut entries = names_of(&self.arrays);
        entries.push(time.to_owned());
        for entry in &entries {
            fs::create_dir(folder.path().join(entry))?;
            for file in fs::read_dir(self.path.join(entry))? {
                let name = file?.file_name();
                let frame = name
                    .to_str()
                    .and_then(|name| name.split('.').next()?.parse::<usize>().ok());
                if entry == time || frame.is_none_or(|frame| frame < count) {
                    fs::copy(
                        self.path.join(entry).join(&name),
                        folder.path().join(entry).join(&name),
                    )?;
                }
            }
        }
        self.staged = Some(StagedStore {
            folder,
            entries,
            removed: Vec::new(),
        });
        Ok(())
    }

    /// The folder that has the arrays now.
    fn root(&self) -> &Path {
        self.staged
            .as_ref()
            .map_or(&self.path, |staged| staged.folder.path())
    }

    fn times(&mut self) -> &mut Vec<u64> {
        &mut self.series.as_mut().expect("only a series has frames").1
    }

    /// Where an array goes, which in a series is after the last frame.
    pub fn chunks(&self, array: usize) -> Chunks {
        let array = &self.arrays[array];
        let stem = match &self.series {
            Some((_, times)) if array.shape.is_empty() => times.len().to_string(),
            Some((_, times)) => format!("{}.", times.len()),
            None => String::new(),
        };
        Chunks::new(
            self.root().join(array.labels.variable()).join(stem),
            &array.shape,
            array.element_bytes(),
        )
    }

    /// The steps never count more frames than an array does.
    fn count_frames(&mut self) -> io::Result<()> {
        let (time, times) = self.series.as_ref().expect("only a series has frames");
        let frames = times.len();
        let mut files: Vec<(String, Value)> = self
            .arrays
            .iter()
            .map(|array| (array.labels.variable(), description_of(array, Some(frames))))
            .collect();
        let place = if frames < self.counted {
            0
        } else {
            files.len()
        };
        files.insert(
            place,
            (
                time.clone(),
                description(INDEX_TYPE, &[frames], &[TIMES_IN_A_CHUNK]),
            ),
        );
        for (name, description) in &files {
            put_json(&self.root().join(name).join(ARRAY), description)?;
        }
        self.counted = frames;
        consolidate(
            self.root(),
            &files.into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
        )
    }

    pub fn begin_frame(&mut self, t: u64) -> io::Result<()> {
        let earlier = self.times().partition_point(|&time| time < t);
        self.times().truncate(earlier);
        if self.counted == earlier {
            Ok(())
        } else {
            self.count_frames()
        }
    }

    pub fn end_frame(&mut self, t: u64) -> io::Result<()> {
        let chunk = self.times().len() / TIMES_IN_A_CHUNK;
        self.times().push(t);
        let mut in_chunk = self.times()[chunk * TIMES_IN_A_CHUNK..].to_vec();
        in_chunk.resize(TIMES_IN_A_CHUNK, 0);
        let time = &self.series.as_ref().expect("only a series has frames").0;
        put_indices(&self.root().join(time).join(chunk.to_string()), &in_chunk)?;
        self.count_frames()
    }

    pub fn publish(&mut self) -> io::Result<()> {
        let Some(StagedStore {
            folder,
            entries,
            removed,
        }) = self.staged.take()
        else {
            return Ok(());
        };
        // The path may have become something else while the run went on.
        contents(&self.path, &names_of(&self.arrays))?;
        if is_a_group(&self.path) {
            folder.commit_entries(&entries, &removed)?;
            return consolidate(&self.path, &[entries, removed].concat());
        }
        let group = json!({ "zarr_format": 2 });
        let files = Map::from_iter([(GROUP.to_owned(), group.clone())]);
        put_json(&folder.path().join(GROUP), &group)?;
        put_json(
            &folder.path().join(ALL_METADATA),
            &json!({ "zarr_consolidated_format": 1, "metadata": files }),
        )?;
        consolidate(folder.path(), &entries)?;
        folder.commit()
    }
}
