#!/usr/bin/env bash
# Runs the benchmarks of docs/performance.md: figures.sh BINARY SECTION...
# The sections are products, lu, complex, factorisations, windows, grids, tiers, host, classic and dgesv on a GPU, and cpu-P for P threads.
set -uo pipefail
binary=$1
status=0

# Each line of standard input has the flags of one run, beyond those that are given here.
bench() {
    local flags
    while read -r flags; do
        echo "== ${TILEWRIGHT_CUDA_TIER:+TILEWRIGHT_CUDA_TIER=$TILEWRIGHT_CUDA_TIER }bench $* $flags"
        timeout "${LIMIT:-300}" "$binary" bench "$@" $flags </dev/null || status=1
    done
}

products() {
    bench gemm --device cuda --sample-time 150 <<-END
		--samples 5 --sizes 1024,1536,2048,3000,4096,4097,8192,2000x500x2000
		--samples 3 --sizes 16384
	END
    bench gemm --device cuda --samples 3 --sample-time 60 <<-END
		--sizes 4096 --transpose nt,tn,tt
		--sizes 4096 --transpose nn,tt --unaligned
		--sizes 2048,4096,4097 --dtype f32 --precision native
		--sizes 4096 --dtype f32 --precision native --transpose nt,tn,tt
		--sizes 4096,8192 --dtype f32 --data normal,realistic
		--sizes 8192 --dtype f64 --data realistic
		--sizes 1024 --dtype f32 --batch 64
		--sizes 512x128x512 --dtype f32 --batch 512
		--sizes 128x8192x8192 --dtype f32
	END
    bench gemm --device cuda --samples 3 --sample-time 10 <<-END
		--sizes 128,256,512,700,8192x256x8192,100000x64x64,100000x1000x8,128x1048576x128,8192x8192x1,1x8192x8192,1000000x32x1
		--sizes 435x317x4295,1856x326x1517,4097x256x4097
		--sizes 8192x256x8192,4097x256x4097 --update
		--sizes 16 --batch 50000
		--sizes 32 --batch 20000
		--sizes 64 --batch 5000
		--sizes 100,128 --batch 1000
		--sizes 256 --batch 300
		--sweep 40 --seed 2 --sweep-sides 256 6000
		--dtype f32 --sizes 1400x4096x1400 --data all
	END
}

complex() {
    bench --device cuda --dtype complex64,complex128 --samples 3 <<-END
		gemm --sample-time 10 --sizes 256,384,512,640,768,900,1024,2048
		gemm --sample-time 10 --sizes 512,1024,2048,4096 --data narrow-kernel
		gemm --sample-time 100 --sizes 4096,8192
		gemm --sample-time 20 --sizes 8192 --data realistic
		lu --sample-time 10 --sizes 1024,2048,4096,8192
		lu --sample-time 10 --sizes 1024,2048,4096,8192 --kernel
		cholesky --sample-time 10 --sizes 1024,4096,8192
		qr --sample-time 10 --sizes 4096
	END
}

lu() {
    bench lu --device cuda --samples 3 --sample-time 30 <<-END
		--sizes 128,256,512,1000,1024,2048,4096,4097,8192,16384,32768
		--sizes 1024,4096,8192 --col-major
		--sizes 4096,8192,16384 --no-pivot
		--sizes 1024,8192 --solve 1
		--sizes 1024,8192 --solve 1024
		--dtype f64 --sizes 16384 --refine
		--dtype f64 --sizes 4,8,16 --batch 100000
		--dtype f64 --sizes 17,32 --batch 20000
		--dtype f64 --sizes 64,65,69,100 --batch 5000
		--dtype f64 --sizes 128,129 --batch 2000
		--dtype f64 --sizes 256 --batch 500
	END
}

factorisations() {
    for kind in cholesky qr; do
        bench $kind --device cuda --samples 3 --sample-time 10 <<-END
			--sizes 512,1024,2048,4096,8192,16384
			--sizes 8192 --kernel
		END
    done
}

windows() {
    bench window --device cuda --samples 3 --sample-time 10 <<-END
		--dtype f32,f64,i32,i64 --operations sum,mean,min --widths 32,4095,1048576
		--dtype f32,f64,i32,i64 --operations sum,mean,max --widths 256 --series 16384
		--dtype f32,f64 --widths 256 --series 16385
		--dtype f32 --operations weighted --widths 3,17
		--operations var,corr --widths 20,256,4096 --len 67108864
		--operations ewm --widths 20 --len 67108864
		--dtype f32 --series 20 --widths 8,256
		--dtype f32 --series 100 --widths 8
	END
}

grids() {
    bench grid --device cuda --samples 3 --sample-time 10 <<<"--boundary reflect,wrap,fixed"
}

tiers() {
    TILEWRIGHT_CUDA_TIER=ampere bench gemm --device cuda --samples 3 --sample-time 20 --sizes 8192 <<-END
		--data normal
		--dtype f32 --data realistic
		--dtype f64 --precision native
	END
    for tier in ampere portable; do
        TILEWRIGHT_CUDA_TIER=$tier bench lu --device cuda --samples 3 --sample-time 10 <<<"--sizes 1024,2048,4096,8192"
    done
    TILEWRIGHT_CUDA_TIER=portable bench gemm --device cuda --samples 3 --sample-time 60 <<<"--sizes 4096"
    TILEWRIGHT_CUDA_TIER=portable bench window --device cuda --samples 3 --sample-time 10 --dtype f32 \
        <<<"--operations var,corr,ewm --widths 20 --len 67108864"
}

host() {
    bench transfer --device cuda --sample-time 1 <<-END
		--samples 5
		--samples 3 --dtype f64 --sizes 32768 --memory-limit 6GiB
	END
    bench auto <<<"--sizes 32,128,256,362,512,724,1024,2048 --samples 6 --sample-time 8"
}

classic() {
    bench classic <<-END
		--random --samples 3 --sample-time 20
		k-stencil --random --samples 3 --sample-time 20 --outputs-per-thread 8
	END
}

# This needs the binary to be the archive's, and an OpenBLAS that cc finds.
dgesv() {
    local archive program preload
    archive=$(dirname "$binary")/.. program=$(mktemp)
    cc -O2 -I "$archive/include" "$archive/examples/solve.c" -lopenblas -o "$program" || status=1
    for _ in 1 2 3; do
        for preload in "" "$archive/lib/libtilewright_blas.so"; do
            echo "== LD_PRELOAD=$preload solve 16384"
            timeout "${LIMIT:-300}" env LD_PRELOAD="$preload" TILEWRIGHT_SUMMARY=1 "$program" 16384 || status=1
        done
    done
    rm -f "$program"
}

cpu() {
    local common=(--device cpu --threads "$1" --samples "${SAMPLES:-3}" --sample-time 30)
    bench gemm "${common[@]}" <<-END
		--sizes 4,8,32,64,128,512,1024,4096,2000x500x2000,20000x64x64,20000x500x8,8x500x20000,2048x2048x1
		--sizes 512,2048x2048x1 --transpose nt,tn,tt
	END
    bench lu "${common[@]}" <<-END
		--sizes 32,128,384,512,1024,2048,4096
		--sizes 32,2048 --solve 1
		--sizes 128,1024 --solve 128
		--sizes 32,1024 --inverse
	END
}

for section in "${@:2}"; do
    case $section in
    products | lu | complex | factorisations | windows | grids | tiers | host | classic | dgesv) $section ;;
    cpu-*) cpu "${section#cpu-}" ;;
    *)
        echo "unknown section: $section" >&2
        exit 2
        ;;
    esac
done
exit $status
