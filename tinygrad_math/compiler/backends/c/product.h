/* The arguments of a product, as products.py gives them. A_ROW and A_COLUMN are 0 unless A is to be
   packed, and B_ORDER is 0 unless its rows are taken in another order. */
enum { A, B, C, PACKED_B, A_BATCH, A_ROWS, A_DEPTH, B_BATCH, M, K, N };
enum { A_ROW = N + 1, A_COLUMN, B_ROW, B_COLUMN, BANDS, STRIPS, C_ROWS, B_ORDER, REGIONS, IS_STREWN };
