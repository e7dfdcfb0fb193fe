# It uses only OpenTofu's built-in resource, so it needs no provider and no cloud.
variable "release" {
  default = "1.0"
}

resource "terraform_data" "release" {
  input = var.release
}

output "release" {
  value = terraform_data.release.output
}
