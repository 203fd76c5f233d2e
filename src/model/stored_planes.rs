//! Planes as they are stored: free of the kernels' padding, so that their layout can change, and in
//! pieces, so that neither writing nor reading them needs a second copy.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Planes;
use crate::data::{plain, ranges};
use crate::kernel::{Matrix, Pages};

/// A piece has up to this many weights, unless one plane or one feature has more.
const PIECE_WEIGHTS: usize = 1 << 19;

#[derive(Serialize, Deserialize)]
struct StoredPlanes<Pieces> {
    /// A plane at a time.
    dense: Pieces,
    /// A feature at a time.
    sparse: Pieces,
    #[serde(with = "plain")]
    biases: Vec<f64>,
}

/// Some runs of weights, all of one length, which are joined into pieces as they are written.
struct Runs<'a> {
    count: usize,
    length: usize,
    /// Run `n` begins `n` × `stride` into these.
    weights: &'a [f32],
    stride: usize,
}

impl Serialize for Runs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let count = if self.length == 0 { 0 } else { self.count };
        let pieces = ranges(count, PIECE_WEIGHTS / self.length.max(1)).into_iter().map(|runs| {
            let mut bytes = Vec::with_capacity(runs.len() * self.length * size_of::<f32>());
            for run in runs {
                let weights = &self.weights[run * self.stride..][..self.length];
                bytes.extend_from_slice(bytemuck::cast_slice(weights));
            }
            serde_bytes::ByteBuf::from(bytes)
        });
        serializer.collect_seq(pieces)
    }
}

impl Serialize for Planes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (matrix, widths) = (&self.matrix, self.widths());
        let (dense, sparse) = matrix.dense_and_sparse();
        let stride = dense.len() / matrix.vectors();
        let dense = Runs { count: self.count(), length: widths.dense, weights: dense, stride };
        let stride = matrix.vectors();
        let sparse = Runs { count: widths.sparse, length: self.count(), weights: sparse, stride };
        StoredPlanes { dense, sparse, biases: self.biases.clone() }.serialize(serializer)
    }
}

/// In pages of its own, which go back to the system as soon as the matrix has its weights.
struct Piece(Pages<f32>);

impl<'de> Deserialize<'de> for Piece {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let weights: Vec<f32> = plain::deserialize(deserializer)?;
        Ok(Self(Pages::copy_of(&weights)))
    }
}

impl<'de> Deserialize<'de> for Planes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredPlanes::<Vec<Piece>> { dense, sparse, biases } =
            StoredPlanes::deserialize(deserializer)?;
        let weights = |pieces: Vec<Piece>| pieces.into_iter().map(|piece| piece.0).collect();
        Self::from_pieces(weights(dense), weights(sparse), biases).map_err(de::Error::custom)
    }
}

impl Planes {
    /// `dense` is a plane at a time, and `sparse` a feature at a time.
    pub fn from_whole(
        dense: Vec<f32>,
        sparse: Vec<f32>,
        biases: Vec<f64>,
    ) -> Result<Self, &'static str> {
        Self::from_pieces(vec![Pages::Heap(dense)], vec![Pages::Heap(sparse)], biases)
    }

    fn from_pieces(
        dense: Vec<Pages<f32>>,
        sparse: Vec<Pages<f32>>,
        biases: Vec<f64>,
    ) -> Result<Self, &'static str> {
        let matrix = Matrix::from_pieces(biases.len(), dense, sparse);
        Ok(Self { matrix: matrix.ok_or("the weights do not fill the planes")?, biases })
    }
}

#[test]
fn planes_of_many_pieces_and_with_spare_room_read_back_the_same() {
    let mut planes = Planes::zeros(4, crate::kernel::Widths { dense: 200_001, sparse: 250_000 });
    planes.push(0.5);
    let places = || (0..5).flat_map(|plane| (0..450_001).map(move |feature| (plane, feature)));
    for (number, (plane, feature)) in places().enumerate() {
        *planes.weight_mut(plane, feature) = number as f32;
    }

    let read: Planes = rmp_serde::from_slice(&rmp_serde::to_vec(&planes).unwrap()).unwrap();

    assert_eq!((read.widths(), &read.biases), (planes.widths(), &planes.biases));
    assert!(places().enumerate().all(|(n, (plane, at))| read.weight(plane, at) == n as f32));
}
