//! Programs with what drawn ones have too seldom.

/// Several grids, and scalars and tables that are read in every way.
pub const ON_SEVERAL_GRIDS: [&str; 8] = [
    "grid y = 4, x = 9  steps 4  points p = [[1.5, 2]]  field u = random(1)  field v = random(2)  scalar s = 0.5
     step {
         u = sin(u + v[x+1] * s)  record line = [u[y = 1]^2, s / (2 + v[y = 0, x = 1]), (u * v)[y = 2, x-1] / sum(u)]
         record ends = [s^2, max(u) * sum(v)] every 2  record heard = [s * u[@p], v[@p]^2]  record all = u * v[y+1]
     }",
    "grid y = 3, x = 11  steps 3  points p = [[1.5, 10]]  scalar g = 0.5 + 0.2j  field k = random(3)
     field z = random(1) + 1j * sqrt(g + k)  boundary z along x: periodic(0.9 * exp(2j))  boundary z along y: periodic(-1)
     step {
         z += 0.1j * laplace(z, 2) + g * z[y+4] / (3 + z) * exp(1j * k) / 4  z[@p] += g * z[x+1]^2 / 8
         k *= abs(2 + z) / 3  g = mean(sqrt(4 + z)) / 4  record heard = z[@p] / g
     }",
    "grid y = 5, x = 30  steps 4  field u = random(1)  field left[y, x = 0..4] = random(2)
     field right[y = 1..5, x = 25..30] = u^2  boundary u: mirror  boundary left, right: constant(0)
     step {
         left = 0.7 * left + diff(u, x, 1, 2) * u  right = sin(right[x-1]) + u[y-1]
         u += (left - right * right[y+1]) / 4  record edge = sum(crop(u, x, 20, 28) * right)
     }",
    "grid y = 9, x = 17  steps 2  field u = random(1)  field f = random(2)
     fn blur(e, a) = (e[a-1] + 2*e + e[a+1]) / 4
     fn up(e, a) = (e[floor(a/2)] + e[floor((a+1)/2)]) / 2
     fn smooth(v, b) { for colour in 0..2 { v += if (x + y) % 2 == colour then (b + laplace(v, 1)) / 4 else 0 } }
     fn cycle(v, b) {
         smooth(v, b)
         if size(v, y) > 3 {
             field r = b + laplace(v, 1)  field coarse = 4 * blur(blur(r, x), y)[2*y, 2*x]  field e = zeros(coarse)
             cycle(e, coarse)  v += up(up(e, x), y)  smooth(v, b)
         }
     }
     step { cycle(u, f)  record residual = sum((f + laplace(u, 1))^2) }",
    "grid y = 7, x = 12  steps 6  points gun = [[2.5, 3.25], [4, 9]]  scalar gain = 0.7  field rho = 1 + random(1)
     field p = random(2)  field vx[y, x = nx + 1]  field vy[y = ny + 1, x]  field b = 1 / (rho + rho[x+1])
     field damp[x = nx + 1] = 1 - x / 100  field pulse[t] = gain * sin(t)  boundary vy: -mirror
     step {
         vx = damp * vx - b * (p - p[x-1]) / 2  vy -= (p - p[y-1]) / (4 * rho)
         p -= rho * (vx[x+1] - vx + diff(vy, y + 1/2, 1, 2)) / 4
         vx[@gun] += pulse * b  record heard = (p * vx[x+1] - vy)[@gun] every 2
     }",
    "grid z = 4, y = 6, x = 12  steps 3  field u = random(1)  field c[z, y = 2, x = 4] = u[3*y + 1, 3*x]^2
     field fine[z = 8, y, x = 24] = u[floor(z/2), floor(x/2)]  boundary u: periodic  boundary c: reflect
     step {
         c += sin(u[3*y - 1, 3*x + 4] * fine[2*z, 6*x, y = 2]) / 3  fine *= cos(c[floor(z/2) - 1, floor(y/3), floor((x+2)/6)])
         u += fine[2*z + 1, 2*x] * c[floor(y/4), floor(x/3) + 1] / 4 - mean(c) / 9
     }",
    "grid y = 6, x = 9  steps 2  field u = random(1)  field w[y = 3, x = 9] = random(2)  scalar k = 2
     boundary u along y: constant(0)
     step {
         field c  boundary c along y: constant(0)
         along y { let m = 1 / (1 + 2*k - k * c[y-1])  c = k * m  u = (u + k * u[y-1]) * m  w += sin(u[2*y] * w[y = 1]) / 4 }
         along -y, x { u += c * u[y+1] + w[floor(y/2), x-1] / 5 }
     }",
    "grid y = 5, x = 8  steps 4  points p = [[1, 2.5], [3.5, 6]]  scalar a = 0.4  field u = random(1)
     field lift[y] = a * y  field wave[t, p] = a * cos(t + p)  field near[p, x] = sin(a + p + x)  field pump[t, x] = a * t / (1 + x)
     step {
         u += atan2(lift, 1 + u^2) / 4 + pump * erf(u) / 9 - asin(tanh(u) / 2) * acos(sin(u) / 2) / cosh(u) + round(u) * sign(u) / 9
         u[@p] += wave * near * pump  a *= 1 + mean(u) / 9  u += normal(3) * a / 9  record seen = sinh(u[@p] / 4) * a
     }",
];

/// Fields with fewer or more axes than the grid, and reductions along some.
pub const WITH_AXES: [&str; 16] = [
    "grid z = 3, y = 4, x = 9  steps 3  field u = random(1)  field eta[y, x] = random(2)  field column[z] = sum(u^2 along y, x) / 9
     boundary eta along x: mirror  boundary column: -reflect(1)
     step {
         let flow = sum(u^2 along z)  eta -= 0.2 * (flow - flow[x-1])  u -= 0.3 * (eta[x+1] - eta) * column[z-1]
         u -= mean(u along y, x) * mean(u along x)  column += sin(max(u along x, y))
         record top = max(u * eta along x) every 2  record low = sin(min(u[x+1] along y, z))
     }",
    "grid y = 3, x = 10  steps 3  axis m = 4  field u[m, y, x] = random(1)  field rate[m] = 1 + m / 4  field c = random(2)
     field damp[m, x] = rate * x / 20  scalar s = 0.3  boundary u, c: periodic  boundary u along m: periodic
     step {
         u += 0.1 * rate * c[x+1] * laplace(u, 1) - damp * u  u += 0.2 * (mean(u along m) - u) * sin(s * m)
         u[m = 0] = u[m = 2] / 2  u[m = 1..3, x = 2..7] *= u[m + 1]  c *= cos(u[m = 3, x-1] + max(u along m))
         rate += sum(u^2 along y, x) / 99  record each = rate * s  record all = u[m = nm-1 - m, y = 1]
     }",
    "grid x = 11  steps 2  axis i = 3  axis j = 3  field matrix[i, j] = random(1)  field f[j, x] = random(2)
     field outer = x * matrix / 9  field edge[x]  boundary f along j: reflect  boundary f along x: nearest
     step {
         f = sum(matrix * f along j)[i = j]  edge = f[j = 0, x+1] * outer[i = 1, j = 2]  f += sin(f[j + 1, x-2]) + outer[i = j]
         outer = outer[i = j, j = i] * f  matrix *= 1 + matrix[i = j, j = i] / sum(matrix^2)  record trace = sum(matrix[j = i])
     }",
    "grid y = 4, x = 12  steps 4  points p = [[1, 4.25], [1.5, 10], [2, 2]]  field u = random(1)  field held[p] = random(2)
     field gain[p] = 1 + u[@p]^2  field seen[t, p] = gain * cos(t)  scalar s = sum(gain * held)
     step {
         held = 0.5 * held + u[@p] * (p + 1) * gain - seen  u[@p] -= gain * held / sum(held^2 along p)
         u *= 1 + max(held) / (9 + s)  record both = [held, sin(u[@p] * held)]  record misfit = sum((u[@p] - seen)^2)
     }",
    "grid y = 3, x = 12  steps 4  axis k = 3  points guns = [[1, 2], [0.5, 7.5], [2, 11]]  points ears = [[1, 4], [1.25, 9.75]]
     field speed = 1 + random(1)  field u[k, y, x] = random(2)  field eta[x] = random(3)  field held = zeros(u[@ears])
     field wavelet[t, k] = sin(t + k)  field gain[k, guns] = random(4)  field near[k, guns, x] = random(5)  boundary u: periodic
     step {
         u = sin(u[x-1] * speed)  u[@guns] += if guns == k then wavelet * speed else gain * near * eta  held += (u * eta)[@ears]^2
         eta[@ears] += sum(held along k) * eta / 9  record traces = u[@ears] * speed[@ears]  record one = u[k = 1][@ears] * eta[@ears]
     }",
    "grid y = 6, x = 7  steps 2  axis m = 3  field d[m, y, x] = random(1)  field a = 1 + random(2)  field side[y] = random(3)
     field w[m] = random(4)  boundary d along y: constant(0)  boundary side: nearest
     step {
         field c  boundary c along y: constant(0)
         along y { let f = 1 / (1 + 2*a - a * c[y-1])  c = a * f  d = (d + a * d[y-1]) * f  side = sin(side[y-1] + a[x = 2]) }
         along -y { d[m = 1..3] += c * d[y+1] * side * w }
     }",
    "grid y = 5, x = 8  steps 3  points p = [[1, 2], [3, 6], [2, 4]]  field px[p] = 1.3 + 2 * p  field mass[p] = random(1)
     field shape[p, x] = mass * sin(p + x)  field u = random(2)  boundary u: periodic
     step {
         u += sum(mass * exp(-(x - px)^2 / 4) * u[y+1] along p) / 3  px += mean(u * shape along y, x)
         record most = max(u * mass)  record spread = sum(shape * u along p, y)
     }",
    "grid z = 3, y = 4, x = 5  axis k = 2  points p = [[0.5, 1, 3], [2, 1.5, 3]]  steps 2  field a = random(1)
     field b[k, z, y, x] = a * (1 + k) + random(2)  field top[k, y] = max(b along z, x)  field rest = b - mean(b along y) * min(a along x)
     field at = sin(b * a[x+1])[@p] * sum(a)  field each[k] = sum(b^2 along z, y, x) + b[z = 1, y = 2, x = 3]  scalar s = max(each) * sum(at)
     field pump[t, k] = s * cos(t) * each  field drive[t] = pump[k = 1]  field u
     step { u += sum(rest * top * pump along k) / 999 + drive / 999  record heard = at * u[@p] }",
    "grid y = 4, x = 9  steps 4  axis k = 3  field u = random(1)  field spectrum[k, y = 2..3, x]: complex  field w[k] = 0.1 + 0.3 * k
     scalar s = 1  boundary u: periodic
     step {
         u = 0.9 * u[x-1] + 0.1 * sin(u[y-1])  spectrum += u * exp(-1j * s * w * t)
         record power = sqrt(sum(abs(spectrum)^2 along y, x)) every 2
         record skew = sum((u - mean(sin(u) along x))^3 along x) every 3
     }",
    "grid y = 5, x = 9  steps 2  axis m = 2  field u[m, y, x] = random(1)  field line[m, x] = random(2)  field wall[y, x = 6..9] = random(3)
     step {
         for i in 0..3 {
             field coarse = u[2*y, 2*x] * line[2*x]  field row[m, y] = mean(u along x)
             if (i + t) % 2 == 0 { u += sin(coarse[floor(y/2), floor(x/2)]) * row } else { line[m = 1] = u[m = 0, y = 2]^2 }
             wall *= cos(sum(u along m))  u[x = 0] = wall[x = 7] * u[x = 8]
         }
     }",
    "precision f32  grid y = 4, x = 9  steps 3  points p = [[1.5, 2]]  field u = random(1)  field total: f64 = 1 + u^2
     field half: f16 = random(2)  field brain[x]: bf16 = random(3)  field kind: u8 = x % 3  field gain[p]: f64 = 2  boundary half: -mirror(1)
     step {
         total += u * half[x-1]  half = sin(total * brain) + kind * u  u = cos(u * half)  brain = mean(total along y) / 9
         total[@p] += gain * u  field wide: f64 = u * u  u += wide / total  record size = sum(total^2)  record heard = total[@p]
     }",
    "precision f32  grid y = 5, x = 6  steps 2  field u = random(1)  field total: f64 = random(2)  field half: f16 = random(3)
     step { along y { u = sin(u[y-1]) * half  total += total[y-1] * u / 2  half = cos(half[y-1] + u) } }",
    "grid y = 3, x = 8  steps 2  axis m = 1  axis k = 2  field u[m, y, x] = random(1)  field v[m, k, x] = random(2)
     field w = random(3)  field s[m] = 2
     step { w *= u[m = 0]  u += sum(v along k) * s[m = 0] * u[m = 0, x+1]  v = v[m = 0] * v[k = 1] + mean(u along y)
     s += sum(u along m, y, x) / 9 }",
    "grid y = 6, x = 8  steps 2  axis m = 3  field f[m, y, x] = random(1)  field u[m, y, x]  boundary u: constant(0)
     step { field r = f - u + laplace(u, 1)  field p = r  boundary p: constant(0)  field rr[m] = sum(r^2 along y, x)
     for _ in 0..5 { let q = p - laplace(p, 1)  let alpha = rr / sum(p * q along y, x)  u += alpha * p
     r -= alpha * q
     let next = sum(r^2 along y, x)  p = r + next / rr * p  rr = next  until max(rr) < 1e-9 } }",
    "grid y = 4, x = 9  steps 3  axis k = 3  axis j = 2  field swapped[j, k, x] = random(1)
     field odd[x, k] = random(2)  field wave[k, t] = sin(t + k)  field pump[t, j, y] = cos(t * j + y)
     field u[k, y, x] = random(3)  scalar s = 0.5  field drive[t, k] = s * wave  field amp[t] = s * t
     step { u = sin(u * sum(swapped * pump along j) + odd * wave + drive[k = 1.9 * sin(u)^2] + amp * k)
     u[k = 0..2] += drive[k = 2]  record r = wave * drive * amp  record e = (u * odd)[k = 1..3, y = 2] }",
    "precision f32  grid y = 3, x = 8  steps 2  axis k = 2  points p = [[1, 2.5]]  field a[k]: f64 = random(1)
     field b[k, y, x]: bf16 = random(2)  field c[y]: f64 = random(3)  field d[p]: f16 = 0.5
     field e: f32 = a[k = 1] * c
     field n: i16 = 3 * x  field t3[t]: f64 = t / 3
     step { b = sin(b * a + c * n)  a += mean(b along y, x)  c *= max(b * e along k, x) * t3  d += (e * c)[@p]
     e[@p] += d * sum(a)  n = n + x  b[@p] += d  record r = [a * d, b[@p]] }",
];

/// Computed indices.
pub const WITH_LOOKUPS: [&str; 15] = [
    "grid y = 5, x = 12  steps 3  field q = random(1)  field u = random(2)  field v = random(3)  scalar dt = 4.3  boundary q: periodic
     step { q = (q^2)[y - dt * v, x - dt * u] / 2 + q[x + u[x+1]][x-1] / 2 }",
    "grid y = 4, x = 11  steps 2  field u = random(1)  field a = random(2)  field b = random(3)  field c = random(4)  field d = random(5)
     field e = random(6)  boundary a: reflect  boundary b: mirror  boundary c: constant(3)  boundary d: -reflect(1)  boundary e: nearest
     step {
         a = a[x = 40 * (u - 0.5)] * b[y = 9 * (u - 0.5)]  c = c[x = 20 * u - 5] + d[x = 25 * u - 8]  e = e[x = 30 * u - 9]
         let near = clamp(5 * u - 2.5, -2, 2)
         b = a[x + near] * b[y - near] + c[x + near, y + near] * d[x - near, y+1] + e[y + near, x - near]
     }",
    "grid y = 3, x = 9  steps 3  axis i = 5  axis j = 3  axis month = 3  field eos[i, j] = random(1)  field u = random(2)
     field wind[month, y, x] = random(3)  field level[month] = random(4)  field profile[x] = random(5)  scalar s = 0.37
     field ramp[t] = level[month = t / 9]  boundary wind along month: periodic  boundary profile: nearest  boundary level along month: nearest
     const c = [1.5, -2, 4, 8]
     step {
         u = eos[i = 3.9 * u, j = 0.45 * (t % 4)] / 2 + wind[month = t / 4 + s] * profile[x = 9 * u] * level[month = t * s] / 3
         u *= 0.5 + sin(c[3 * u] * ramp) / 3  record now = level[month = 2 * s] * u[y = 1, x = 7 * s]
     }",
    "grid y = 7, x = 7  steps 2  field u = random(1)  field a  field row[x] = random(2)
     step { a += u[y = 1, x = nx-1 - x] * row[x = y]  row = u[y = x] * a[x = nx - x, y = 2][x+1]  u = sin(u[y = x, x = y] + a) }",
    "grid y = 5, x = 12  steps 4  axis m = 2  field u = random(1)  field v[m, y, x] = random(2)  field eta[x] = random(3)  field lift[y] = random(4)
     boundary u, v, eta, lift: periodic  points p = [[0.5, 1], [2, 7.5], [3.25, 10]]  field py = y[@p] + 0.1  field px[p] = x[@p] + u[@p]
     field far[m, p] = 3 * random(5)
     step {
         let dx = 2 * u[y = py, x = px]  py += 0.3 * (v[m = 1, y = py, x = px] - lift[y = py])  px += dx * eta[x = px]
         far += v[y = 2, x = far]  u *= cos(sum(far) / 99)  eta += u[y = 1] / 9  record path = [py, px]
     }",
    "grid y = 4, x = 10  steps 3  axis k = 3  points p = [[1, 2.5], [2.5, 6], [0.5, 7.25]]  field u[k, y, x] = random(1)  field v = random(2)
     field table[k] = random(3)  field pick[p] = 0.3 + 0.7 * p  boundary v: mirror
     step {
         v[@p] += table[k = 1.9 * sin(v)^2] * table[k = pick] + table[k = pick * cos(v)^2] * v[x + 2 * sin(v)] / 9
         u[@p] += u[k = pick, x+1] * v[y = pick, x = 3 * pick]  record own = u[k = p][@p]  record warped = v[x - u[k = 0]][@p]
     }",
    "grid y = 4, x = 9  axis k = 4  points p = [[1, 2.5], [2.5, 6]]  field a = random(1)  field table[k] = random(2)  boundary a: reflect
     field b = a[x + 3 * a] * table[k = 2.9 * a]  field flipped[k] = table[k = nk-1 - k] * a[y = 1, x = 8 * table]
     field row[x] = sum(a[y = 3 * b] along y)  field at = a[x + b][@p] * table[k = 1.5 * p + 0.2]  scalar s = table[k = 2 * sum(b) / 36]
     field u  step { u = b * row * sum(flipped) * s  record heard = at }",
    "grid y = 6, x = 8  steps 2  axis k = 4  field u = random(1)  field v = random(2)  field table[k] = random(3)  boundary v: nearest
     step { along y { u = table[k = 2.9 * sin(u[y-1])^2] * v[x + 2 * cos(u[y-1])] + (v[x + u])[y-1] / 2 }  v = u * v }",
    "precision f32  grid x = 14  steps 3  field u = random(1)  field half: f16 = random(2)  field total: f64 = random(3)  field kind: u8 = x % 4
     axis k = 4  field c[k] = random(4)  boundary half, total: mirror
     step { total += half[x + 3 * u] * c[k = floor(kind)]  half = total[x - 2 * u] / 2  u = sin(u[x = 12.9 * sin(total)^2] + half)^2 }",
    "grid y = 3, x = 9  steps 2  field z = random(1) + 1j * random(2)  field v = random(3)  boundary z: periodic(0.9 * exp(0.4j))
     step { z = z[x + 20 * v - 9] * z[y + 2 * v] }",
    "grid y = 9, x = 12  steps 3  axis k = 3  points p: sinc = [[4.5, 4.5], [3, 6.25]]
     points q = [[0.5, 0.25], [8, 10.5]]  field v = random(2)  field w = random(3)
     field pick[p] = 0.3 + 0.7 * p  field d[q] = 1.3 - 2.5 * q  field lift[x] = random(4)  boundary v: -mirror(1)
     boundary w, lift: nearest
     step { v[@p] += w[y = pick] * lift[x + pick] / 3  w[@q] += v[x - clamp(d, -2, 2), y + clamp(d * w, -2, 2)]
     record own = v[x + pick][@p]  record edge = (w[x + clamp(d, -2, 2)] * lift[x - clamp(d, -2, 2)])[@q] }",
    "grid y = 5, x = 8  steps 3  points p = [[1, 2.5], [3.5, 6]]  scalar a = 0.4  field u = random(1)
     field held[p] = random(2)
     field near[p, x] = sin(a + p + x) * held  field moving[t, p, y] = a * cos(t + y) * held
     field part[p, x] = near[x+1] * a  boundary near, moving: reflect
     field at[p] = near[@p]  field total[p] = sum(near along x)
     step { u[@p] += near[x+2] * moving[y-2] * part * at + near[floor(x/2)] * near[x = 3] + near[x = 7 * sin(u)^2]
     held *= total * near[x = 7 * sin(held)^2]  u *= cos(sum(moving * u along p))  record r = u[@p] }",
    "grid y = 3, x = 6  steps 2  axis a = 2  axis b = 3  axis c = 2  axis d = 2  field u[a, b, y, x] = random(1)
     field v[c, d, y, x] = random(2)  field w = random(3)
     boundary u, v, w: periodic  points p = [[1.5, 2.5]]
     step { w += sum(sin(u * v * w)[x+1] along a, b, c, d) / 9  u *= cos(sum((u * v)[y = 1] along c, d) / 9)
     v += sum((u * v)[x + w] along a, b) / 9  record r = (u * w)[x + w][@p]  record big = u * v[y = 1] }",
    "grid z = 3, y = 4, x = 6  steps 2  field u = random(1)  field eta[y, x] = random(2)  field col[z] = random(3)
     field t2[x, y] = random(4)  boundary eta: periodic  boundary col: nearest
     step { along y { eta = sin(eta[y-1]) * t2  u += eta[y-1] * u[y-1] * col[z + 2 * sin(u)^2] }
     along -z { col = col[z+1] * sin(col)  u *= col[z+1] }
     eta = eta[y + u[z = 1], x = 2] + t2[y = 2.9 * sin(eta)^2]  record r = sum(u * eta along z) every 2 }",
    "grid x = 10  steps 3  axis k = 4  points p = [[1.5], [6]]  field h[k, p] = random(1)  field g[k] = random(2)
     field u = random(3)  scalar s = 0.3  boundary h along k: mirror  boundary g along k: constant(1)
     step { if s > 0.2 { h[k = 1..3] = h[k + 1] * h[k - 1] + normal(1) * s } else { g = g[k + 1] * g }
     for i in 0..2 { field l[p] = max(h along k) * u[@p]  let old = h  h *= l  g += sum(old * h along p) / 5 }
     u[@p] += sum(h * g[k - 2 * s] along k) / 9  s = min(g) - 0.3  record r = h[k = 1..3] * u[@p] every 2
     record m = [mean(h along p), g^2] }",
];
